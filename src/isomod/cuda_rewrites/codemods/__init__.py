"""One module per CUDA fix, with `rewrite(match)`, which returns a `CppRewrite` or declines."""
