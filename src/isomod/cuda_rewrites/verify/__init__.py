"""Shows that a C++ rewrite changes nothing: by its machine code, or else on a GPU."""
