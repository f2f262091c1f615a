"""Prepares an observed run of a command, and reads what `runtime/profiler` has written of it."""
