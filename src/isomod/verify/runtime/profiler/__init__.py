"""Measures where a command's time goes, and looks at the values of the project's code.

It starts with the interpreter, so it imports neither NumPy nor JAX before the project does.
"""
