"""The parts of the `removed-api` fix, one for each kind of change."""
