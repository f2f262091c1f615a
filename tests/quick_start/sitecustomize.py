"""On the path of the tests' children. Collecting garbage is half the cost of importing JAX."""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
