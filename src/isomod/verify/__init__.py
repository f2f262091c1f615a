"""Runs code before and after a rewrite, and compares what it did. Knows no rule by name."""
