"""What a run of the user's command showed: a second source for the answers of the analysis."""
