"""Reads C++ without a compiler: text, directives, syntax trees, includes and build flags."""
