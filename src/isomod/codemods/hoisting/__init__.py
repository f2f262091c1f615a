"""What the two jit-hoisting codemods share: their preconditions, and captures as arguments."""
