"""What a call does besides computing a value, and which outside state it reads."""
