"""What the user's command prints, saves and returns has the last word."""

import io
import json
import pickle
from pathlib import Path

import jax.numpy as jnp
import msgspec
import numpy as np
import pytest
from samples_support import printed
from support import named, write

import isomod
from isomod.engine.outcomes import Candidates, Outcomes
from isomod.engine.whole_runs import Launcher
from isomod.verify.outcome.array_files import arrays_in
from isomod.verify.outcome.comparing import outcome_of
from isomod.verify.outcome.finished import Finished, Mode
from isomod.verify.process import Ending, Exit

ARRAY = np.arange(6, dtype=np.float32).reshape(2, 3)


def runs(text, status=0, ending=Ending.EXITED, **by_mode):
    def run(mode):
        output = by_mode.get(mode.name.lower(), text)
        return Finished(Exit(ending, status, output), output, {})

    return run


@named(
    infinite=("loss 2.5", "loss inf", "differs"),
    moved=("loss 2.500", "loss 2.510", "differs"),
    a_count=("kept 10000 rows", "kept 10001 rows", "differs"),
    a_flag=("converged: True", "converged: False", "differs"),
    fewer_lines=("epoch 1\nepoch 2", "epoch 1", "differs"),
    last_digit=("loss 2.500", "loss 2.501", "close"),
    wrapped=("[1.5 2.5\n 3.5]", "[ 1.5  2.5  3.5]", "same"),
    a_warning=("a.py:3: Warning\n2 passed, 1 warning in 3.10s", "2 passed in 1.52s", "same"),
    fewer_tests=("== 2 passed in 3.10s ==", "== 1 passed in 3.10s ==", "differs"),
    a_progress_bar=("10%\r50%\r100%", "70%\r100%", "same"),
)
def test_printed_numbers(case):
    before, after, result = case
    assert outcome_of("c", runs(before), runs(after)).result == result


@named(
    absl=(
        "I1230 01:02:03.456789 1234 train.py:88] {}",
        "I1231 11:12:13.000001   77 train.py:91] {}",
    ),
    logging=("2025-01-02 01:02:03,456 INFO a.py:8: {}", "2025-01-03 02:03:04,001 INFO a.py:9: {}"),
    in_brackets=("[INFO|run/a.py:8] {}", "[INFO|run/a.py:12] {}"),
    rich=("[01/02/25 01:02:03] INFO {}   a.py:8", "                    INFO {}   a.py:9"),
    with_a_column=("a.py:8:4 {}", "a.py:9:12 {}"),
)
def test_a_log_line_is_compared_without_its_time_and_location(case):
    before, after = case
    original = runs(before.format("step 1, loss 0.30"))
    same = outcome_of("c", original, runs(after.format("step 1, loss 0.30")))
    assert (same.result, same.printed_numbers, same.notes) == ("same", 2, ())
    moved = outcome_of("c", original, runs(after.format("step 1, loss 0.70")))
    assert "was 0.3 and is now 0.7" in moved.difference


def test_a_hash_sign_hides_no_line():
    assert outcome_of("c", runs("# 1\n2 3.0"), runs("# 1\n2 4.0")).result == "differs"


@named(
    a_warning=("a.py:3: UserWarning: 2 left\na.py:5: UserWarning: 2 left", "", "warnings"),
    xla=("E0000 00:00:17.5 12 alarm.cc:65] folding takes > 1s", "", "XLA's log"),
    redrawn=("loss 0.9\rloss 0.1", "loss 0.5\rloss 0.1", "only the last state"),
    one_side=("loss 0.9", "", "only one side"),
)
def test_what_is_left_out_is_named(case):
    before, after, note = case
    outcome = outcome_of("c", runs(before), runs(after))
    assert outcome.result == "same" and note in " ".join(outcome.notes)


def test_a_time_is_left_out_but_not_the_loss_beside_it():
    before = runs("loss 0.50 in 0.2s", fast_clock="loss 0.50 in 27.4s")
    assert outcome_of("c", before, runs("loss 0.50 in 0.0s")).result == "same"
    assert "0.7" in outcome_of("c", before, runs("loss 0.70 in 0.0s")).difference


def test_numbers_that_agree_in_float64_are_close():
    before, after = runs("gap 1.2e-07", wide="gap 2.2e-16"), runs("gap 4.8e-07", wide="gap 0.0")
    assert outcome_of("c", before, after).result == "close"


def test_the_exit_status_and_the_time_limit():
    failing, endless = runs("KeyError: 1", 1), runs("step 1\nstep 2", -9, Ending.TIMED_OUT)
    assert outcome_of("c", failing, runs("")).result == "mended"
    assert "KeyError" in outcome_of("c", runs(""), failing).error_after
    assert outcome_of("c", runs("step 1"), endless).result == "fails"
    assert outcome_of("c", runs("step 1", -9, Ending.TIMED_OUT), endless).result == "same"


def saved_by(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


HEADER = json.dumps({"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}).encode()
FLAX = msgspec.msgpack.Ext(1, msgspec.msgpack.encode([[2, 3], "float32", ARRAY.tobytes()]))


@named(
    npy=lambda: saved_by(lambda file: np.save(file, ARRAY)),
    npz=lambda: saved_by(lambda file: np.savez_compressed(file, w=ARRAY)),
    object_npy=lambda: saved_by(lambda file: np.save(file, {"w": ARRAY})),
    pickle=lambda: pickle.dumps({"w": jnp.asarray(ARRAY)}),
    pickle_5=lambda: pickle.dumps([ARRAY], protocol=5),
    bfloat16=lambda: pickle.dumps(jnp.asarray(ARRAY, jnp.bfloat16)),
    safetensors=lambda: len(HEADER).to_bytes(8, "little") + HEADER + ARRAY.tobytes(),
    flax=lambda: msgspec.msgpack.encode({"params": {"w": FLAX}}),
)
def test_saved_arrays_are_read(case):
    Path("saved").write_bytes(case())
    (found,) = arrays_in(Path("saved")).values()
    assert found.ravel().tolist() == ARRAY.ravel().tolist()


def saving(content):
    (path := Path(str(hash(content)))).write_bytes(content)
    return lambda mode: Finished(Exit(Ending.EXITED, 0, ""), "", {"saved": path})


@named(pickle=pickle.dumps, msgpack=msgspec.msgpack.encode)
def test_integers_beside_saved_floats_are_compared(case):
    before = saving(case({"loss": 0.5, "step": 3, "sizes": [1, 2]}))
    for changed in ({"step": 4, "sizes": [1, 2]}, {"step": 3, "sizes": [1, 5]}):
        assert outcome_of("c", before, saving(case({"loss": 0.5, **changed}))).result == "differs"


def test_an_array_of_an_unknown_type_is_named():
    content = saved_by(lambda file: np.savez(file, w=ARRAY, half=ARRAY.astype(jnp.bfloat16)))
    outcome = outcome_of("c", saving(content), saving(content))
    assert (outcome.saved_arrays, outcome.notes) == (1, ("isomod cannot read `half` in `saved`",))


def test_reading_a_pickle_runs_none_of_it():
    class Touches:
        def __reduce__(self):
            return open, ("touched", "w")

    Path("saved").write_bytes(pickle.dumps([Touches(), 1.5]))
    assert [float(found) for found in arrays_in(Path("saved")).values()] == [1.5]
    assert not Path("touched").exists()


def culprits(parts, **kinds):
    """Each part is a file, and the command prints the sum of them."""

    def run(command, contents, mode):
        return runs(f"total {sum(map(int, contents.values()))}")(Mode.PLAIN)

    def contents(chosen):
        return {Path(str(n)).resolve(): str(parts[n]).encode() for n in chosen}

    batch = Candidates(parts=range(len(parts)), contents=contents, **kinds)
    return set(Outcomes(["c"], lambda _: None).culprits(Launcher(run, Path.cwd(), ""), batch))


def test_only_the_rewrites_that_cause_a_mismatch_are_dropped():
    assert culprits([0, 0, 5, 0, 0, 7, 0]) == {2, 5}
    assert culprits([0, 5, 7], moving=[1]) == {2}


TRAINING = """
    import sys, time
    import jax
    import numpy as np

    began, total = time.perf_counter(), 0.0
    for step in range(1, 4):
        total += jax.jit(lambda v: v * 2)(step)
    print(f"total {float(total)} in {time.perf_counter() - began:.6f}s")
    np.save(sys.argv[1], np.array([total, EXTRA]))
"""


@pytest.mark.parametrize("extra", ["1.0", "len(open(__file__).read().split('lambda')[0])"])
def test_a_rewrite_that_changes_only_a_saved_array_is_dropped(extra, tmp_path):
    write(TRAINING.replace("EXTRA", extra))
    run = (f"python module.py {tmp_path}/result.npy",)
    report = isomod.fix(["."], isomod.Settings(select=("jit-in-loop",), run=run, cache=False))
    (found,), (outcome,) = report.findings, report.outcomes
    assert found.fix.applied is (extra == "1.0")
    assert not (tmp_path / "result.npy").exists()
    if found.fix.applied:
        assert (outcome.result, outcome.saved_arrays) == ("same", 1)
    else:
        assert found.fix.verification.verdict == "differs"
        assert "result.npy" in found.fix.verification.reason


@pytest.mark.parametrize("form", ["text", "json", "markdown", "sarif", "github"])
def test_a_failing_command_is_named_in_every_format(form, capsys):
    write("x = 1\n")
    status, output = printed("fix", "--run", "cat absent", "--output-format", form)
    assert status == 1
    assert "No such file" in output and "No such file" in capsys.readouterr().err
    if form == "json":
        assert [found["result"] for found in json.loads(output)["outcome"]] == ["fails"]


def test_a_site_that_still_fails_after_its_fix_is_the_blocker():
    write("import jax\nprint(jax.tree_map(max, {'a': 1}, {'b': 1}))\n")
    settings = isomod.Settings(select=("removed-api",), run=("python module.py",))
    report = isomod.fix(["."], settings)
    (blocker,) = report.outcomes[0].blockers
    assert not report.clean and report.findings[0].fix.verification.verdict == "pattern-only"
    assert blocker.line == 2 and blocker.error.startswith("ValueError")
