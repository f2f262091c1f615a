"""Puts code under a `jit` that is built once."""
