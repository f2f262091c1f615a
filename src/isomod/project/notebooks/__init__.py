"""Jupyter notebooks, presented to the rest of isomod as one Python text."""
