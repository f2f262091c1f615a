"""Facts about APIs that JAX has deprecated or removed, and where a module uses them."""
