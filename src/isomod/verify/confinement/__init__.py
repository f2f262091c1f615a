"""Has the operating system keep a run from changing anything outside its scratch space."""
