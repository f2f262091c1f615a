"""The part of the verifier that is copied next to the project and runs in the user's interpreter.

It needs only Python 3.9, NumPy and JAX, and never imports the rest of isomod. It does not import
JAX before the project does, because scripts set `XLA_FLAGS` first.
"""
