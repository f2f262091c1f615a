"""Turns a planned loop into a body function and one call of `vmap`, `lax.map` or `scan`."""
