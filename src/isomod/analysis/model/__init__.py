"""The model of the code: modules, scopes, names, calls and the flow between statements."""
