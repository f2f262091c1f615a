"""Where a value comes from, and what follows from that: its kind, or the constant that it is."""
