"""What a call into a library does."""
