"""What the fixes for PRNG keys share."""
