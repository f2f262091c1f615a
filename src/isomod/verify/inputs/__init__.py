"""Where the inputs for a site come from: tests, examples in the code, or a search."""
