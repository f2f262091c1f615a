"""Code that fails under a trace, and has a traceable equivalent."""
