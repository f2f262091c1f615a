"""Many changes in one run each, with NumPy alone, since it loads faster."""

from changes_support import committed, edit, results, verdicts
from support import write

LIBRARY = """
    import functools
    import numpy as np

    SCALE = 0.5
    SEEN = []

    def norm(x):
        total = 0.0
        for value in x:
            total += value * value
        return np.sqrt(total)

    def normalised(x):
        return x / norm(x) + 0 * norm(2 * x)

    def shifted(x, by=1.5):
        return x + by

    def label(x):
        return "big" if x.sum() > 1 else "small"

    def counted(x):
        SEEN.append(x.sum())
        return x

    def saved(x):
        np.save("out.npy", x * 2)
        return x

    def scaler(rate):
        def apply(x):
            return x * rate
        return apply

    def halves(x):
        for _ in range(3):
            x = x / 2
            yield x

    def squashing(x):
        return {"squash": np.tanh, "x": x}

    class Layer:
        def __init__(self, width):
            self.width = width

        def __call__(self, x):
            return x * np.sqrt(self.width)

        @functools.cached_property
        def size(self):
            return self.width * 2.0
"""
DRIVER = """
    import numpy as np
    from lib import *

    x = np.array([1.0, -2.0, 4.0])
    norm(x), normalised(x), shifted(x), label(x), label(-x), counted(x), saved(x)
    scaler(3.0)(x), list(halves(x)), squashing(x), Layer(4.0)(x), Layer(4.0).size
"""
LOOP = "    total = 0.0\n    for value in x:\n        total += value * value\n"


def test_right_refactorings_pass():
    committed(lib=LIBRARY)
    edit(
        "lib",
        ("0.5", "1 / 2"),
        (LOOP, "    total = _squares(x)\n"),
        ("def norm(", "def _squares(x):\n    return x @ x\n\ndef norm("),
        (" + 0 * norm(2 * x)", ""),
        ("by=1.5", "by=3 / 2"),
        ('"big" if x.sum() > 1 else "small"', '"small" if x.sum() <= 1 else "big"'),
        ("SEEN.append(x.sum())", "SEEN.extend([np.sum(x)])"),
        ("x * 2)", "x + x)"),
        ("def apply(x):\n        return x * rate\n    return apply", "return lambda x: rate * x"),
        ("x = x / 2", "x = x * 0.5"),
        ('{"squash": np.tanh, "x": x}', "dict(squash=np.tanh, x=x)"),
        ("self.width = width", "self.width = width\n        self.gain = np.sqrt(width)"),
        ("x * np.sqrt(self.width)", "x * self.gain"),
        ("self.width * 2.0", "2.0 * self.width"),
    )
    found = results(DRIVER)
    assert {name: r.reason for name, r in found.items() if not r.passed} == {}
    assert len(found) == 14
    assert "compared through `norm`" in found["_squares"].notes


def test_each_small_bug_is_found_and_blamed_on_its_own_function():
    committed(lib=LIBRARY)
    edit(
        "lib",
        ("0.5", "0.51"),
        ("return np.sqrt(total)", "return total**0.5"),
        ("norm(2 * x)", "norm(3 * x) + 1e-3"),
        ("by=1.5", "by=1.25"),
        ('"small"', '"tiny"'),
        ("SEEN.append(x.sum())", "SEEN.append(x.max())"),
        ("x * 2)", "x * 3)"),
        ("x * rate", "x + rate"),
        ("range(3)", "range(2)"),
        ("np.tanh", "np.sin"),
        ("self.width * 2.0", "self.width * 2.5"),
    )
    found = results(DRIVER)
    assert found.pop("norm").passed
    assert verdicts(found) == dict.fromkeys(
        "SCALE normalised shifted label counted saved scaler halves squashing Layer.size".split(),
        "differs",
    )
    assert "at [0] was 2.5 and is now 2.25" in found["shifted"].reason
    assert found["shifted"].inputs == ("x = float64[3] [1.0, -2.0, 4.0]",)


def test_what_no_compared_call_exercised_is_unverified(only_the_command):
    committed(
        lib="""
        def branch(x):
            if x < 0:
                return -x
            return x

        def condition(x):
            if x > 10:
                return 0.5
            return x

        def default(x, rate=0.5):
            return x * rate

        def loop(xs):
            total = 1.0
            for x in xs:
                total += x
            return total

        def late(step):
            return 2.0 if step == 10 else 1.0

        def unused(x):
            return x + 1
        """
    )
    edit(
        "lib",
        ("return -x", "return x"),
        ("x > 10", "x > 20"),
        ("rate=0.5", "rate=0.6"),
        ("total += x", "total = 1.0 + x"),
        ("2.0 if", "3.0 if"),
        ("return x + 1", "return x + 2"),
    )
    found = results(
        """
        from lib import *
        branch(1.0), condition(1.0), default(1.0, 2.0), loop([2.0]), [late(n) for n in range(12)]
        """
    )
    assert {name: result.reason.split(". Name")[0] for name, result in found.items()} == {
        "branch": "no compared call ran `return -x`",
        "condition": "no compared call found `x > 10` true",
        "default": "no compared call used the default of `rate`",
        "loop": "no compared call made two passes of the loop around `total += x`",
        "late": "the return value was 2 and is now 3, an error of 3.3e-01 (run 11)",
        "unused": "`python drive.py` never reached it",
    }


def test_renames_and_moves_are_followed():
    committed(
        lib="def _twice(x):\n    return 2 * x\n\ndef area(r):\n    return _twice(r) * r\n",
        app="from lib import area\n\ndef ring(r):\n    return area(r) - area(r / 2)\n",
    )
    write("def double(x):\n    return 2 * x\n", "maths.py")
    write("from maths import double\n\ndef surface(r):\n    return double(r) * r\n", "lib.py")
    write(
        "from lib import surface\n\ndef ring(r):\n    return surface(r) - surface(r / 2)\n",
        "app.py",
    )
    found = results("import app\napp.ring(3.0)")
    assert {name: r.reason for name, r in found.items() if not r.passed} == {}
    assert "it was `area` in lib.py" in found["surface"].notes


def test_a_caller_that_a_rename_missed_is_found():
    committed(
        lib="def area(r):\n    return 3.0 * r * r\n",
        app="import lib\n\ndef ring(r):\n    return lib.area(r) - 1\n",
    )
    edit("lib", ("area", "surface"))
    found = results("import app\napp.ring(3.0)")
    assert found["ring"].verdict == "differs"
    assert "has no attribute 'area'" in found["ring"].reason


def test_a_changed_signature_is_judged_by_all_its_callers():
    committed(
        lib="""
        def _mix(a, b):
            return a - 2 * b

        def first(x):
            return _mix(x, 1.0)

        def second(x):
            return _mix(2.0, x)
        """
    )
    edit("lib", ("_mix(a, b)", "_mix(b, a)"), ("_mix(x, 1.0)", "_mix(1.0, x)"))
    found = results("import lib\nlib.first(5.0), lib.second(5.0)")
    assert verdicts(found) == {"_mix": "differs", "first": "identical"}
    assert found["_mix"].reason.startswith("in its user `second`")
