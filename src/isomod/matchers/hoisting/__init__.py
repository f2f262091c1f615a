"""Functions that are compiled again and again."""
