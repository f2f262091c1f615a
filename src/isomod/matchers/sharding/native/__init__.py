"""Whether a pmap, and the values around it, can do without the device axis."""
