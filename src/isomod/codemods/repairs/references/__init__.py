"""Verifies repairs, whose plain original fails or is unstable, against what `Rewrite` declares."""
