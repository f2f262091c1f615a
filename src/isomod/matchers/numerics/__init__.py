"""Formulas that overflow, underflow or lose their gradient."""
