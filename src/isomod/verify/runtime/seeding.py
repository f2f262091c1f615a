"""A pytest plugin, so that tests which draw unseeded inputs draw the same ones in each run.

It is loaded before any of the project's code, whose own seeds therefore still count.
"""

import random

import numpy as np

random.seed(0)
np.random.seed(0)
