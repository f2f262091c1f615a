"""Facts about PRNG keys: where each comes from, what consumes it, and where it goes."""
