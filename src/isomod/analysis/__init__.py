"""Facts about Python code that several rules need. What cannot be known is reported as None."""
