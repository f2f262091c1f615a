"""Runs the rules over a project: finding, and rewriting until nothing is left."""
