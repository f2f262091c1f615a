"""Runs one example block of a kernel, all threads in step, on indices but not on data.

It shows which thread touches which address between two barriers. Whatever it cannot follow makes
it see less, and never more: an unknown call counts as a barrier, and an unknown address as none.
"""
