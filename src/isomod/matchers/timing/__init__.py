"""What is on the device, and what has been compiled, when code reads the clock."""
