from pathlib import Path

import pytest
from isomod.verify.outside import outside_effect
from support import write

from isomod.analysis.codebase import Codebase

IMPORTS = """
import inspect, matplotlib, threading, unheard_of
import matplotlib.pyplot as plt
from numpyro.examples.datasets import load_dataset
from sklearn import datasets
"""


def effect_of(code):
    module = Codebase(Path.cwd()).module(write(IMPORTS + code).resolve())
    return outside_effect(module, list(module.tree.body))


@pytest.mark.parametrize(
    "code",
    [
        "figure, axes = plt.subplots()\naxes.plot([1])\nplt.show()",
        "with threading.Lock(): inspect.signature(abs)",
        "datasets.make_classification()",
    ],
)
def test_may_run_unasked(code):
    assert effect_of(code) is None


@pytest.mark.parametrize(
    "code",
    [
        "plt.savefig('/results/a.png')",
        "plt.figure().savefig('/results/a.png')",
        "matplotlib.use('TkAgg')",
        "threading.Thread(target=abs).start()",
        "datasets.fetch_openml('mnist_784')",
        "load_dataset('mnist')",
        "unheard_of.work()",
    ],
)
def test_needs_to_be_named(code):
    assert effect_of(code)
