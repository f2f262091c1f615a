"""Finds code that repeats outside `jit`, and works out how it can be compiled as one piece."""
