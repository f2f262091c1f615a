import dataclasses

from planting import interpreter, plant, plant_function, verifier_for, verify
from support import write

from isomod import Evidence, Verdict
from isomod.rewrite import Pattern

MEAN = """
    import jax
    import jax.numpy as jnp


    def total(x):
        return jax.lax.psum(x, "i")


    def mean(x):
        return jax.lax.pmean(x, "i")


    average = jax.pmap(mean, "i")
"""


def test_a_wrong_collective_is_caught_on_virtual_devices():
    write(MEAN)
    rewrite = plant_function('jax.pmap(mean, "i")', 'jax.pmap(total, "i")', spans_devices=True)
    assert verify(rewrite).verdict is Verdict.DIFFERS


def test_equal_data_on_the_devices_is_no_evidence():
    write(MEAN)
    command = "python -c 'import module, numpy; module.average(numpy.ones((2, 3)))'"
    rewrite = plant_function(
        'jax.pmap(mean, "i")', "jax.pmap(lambda x: x)", spans_devices=True, assumptions=("any",)
    )
    result = verify(rewrite, run=(command,))
    assert result.verdict is Verdict.UNVERIFIED
    assert "two devices that hold different data" in result.reason


def test_patterns_are_judged_one_by_one_and_say_that_the_site_did_not_run():
    write("def f(model):\n    a = model(1)\n    b = model(2)\n    return a, b\n")

    def pattern(after):
        program = "def cases():\n    return [lambda: {}]\n"
        return Pattern(label="a pattern", before=program.format(1.5), after=program.format(after))

    right = plant("model(1)", "model(+1)", pattern=pattern("3 / 2"))
    wrong = plant("model(2)", "model(+2)", pattern=pattern("3 / 4"))
    first, second = verifier_for(right, wrong).verify_each()
    assert (first.verdict, first.evidence) == (Verdict.PATTERN_ONLY, Evidence.PATTERN)
    assert "the site itself did not run" in first.notes
    assert second.verdict is Verdict.DIFFERS


def test_the_original_runs_in_the_old_interpreter(project):
    write("import os\nprint(float(os.environ['ONLY_IN_OLD']) * 2)\n")
    wrapper = write(f'#!/bin/sh\nONLY_IN_OLD=1.25 exec {interpreter().executable} "$@"\n', "old")
    wrapper.chmod(0o755)
    old = dataclasses.replace(interpreter(), executable=project / "old", jax_version="0.4.30")
    rewrite = plant("float(os.environ['ONLY_IN_OLD'])", "1.25", needs_old_jax=True)
    assert "--before-python" in verify(rewrite, run=("python module.py",)).reason
    result = verify(rewrite, run=("python module.py",), old_python=old)
    assert result.verdict is Verdict.IDENTICAL
    assert any("JAX 0.4.30" in note for note in result.notes)
