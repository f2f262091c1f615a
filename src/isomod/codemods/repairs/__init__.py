"""What the fixes of failing or unstable code are made of."""
