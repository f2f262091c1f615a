"""Facts about C++ code that rules share."""
