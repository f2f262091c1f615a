"""Runs the user's commands whole, before and after, and compares what they leave behind."""
