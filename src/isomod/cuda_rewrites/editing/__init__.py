"""What the CUDA codemods share."""
