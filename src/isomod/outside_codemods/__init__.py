"""Puts a user's LibCST codemod or Bowler query through the gate. See docs/extending.md."""
