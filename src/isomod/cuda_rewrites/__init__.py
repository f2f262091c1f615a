"""Rules, rewrites and proofs for CUDA, HIP and C++, on tree-sitter. See docs/cuda.md."""
