"""Each kind of use. The originals cannot run here, so the results are held to known values."""

import textwrap
from pathlib import Path

import jax
import numpy as np
import pytest
from support import decline_reason, findings, load, rewrite_project, rewritten, write

from isomod.analysis.model.codebase import Codebase
from isomod.codemods.editing.render import render
from isomod.engine.checking import finding, matches
from isomod.engine.forms import Sites
from isomod.engine.proposals import propose
from isomod.engine.rules import rule_named

RULE = "removed-api"


def check(before, after, result):
    """All fixes must fit into one round, since each of them is needed for the module to run."""
    path = write(before).resolve()
    codebase, sites = Codebase(Path.cwd(), [path]), Sites()
    for rule, match in matches(codebase, [rule_named(RULE)], []):
        proposal = propose(codebase, rule, match, finding(rule, match, match.module.source, 0), {})
        assert sites.add([proposal])
    fixed = render(codebase, [found.rewrite for (found,) in sites.forms]).sources[path].text
    assert fixed == textwrap.dedent(after).lstrip("\n")
    assert not findings(fixed, RULE)
    np.testing.assert_equal(jax.device_get(load(fixed).result), result)


IMPORTS = {
    "whole statement": (
        "from jax import tree_map, tree_leaves  # old\nresult = tree_leaves(tree_map(abs, [-1]))\n",
        "from jax.tree_util import tree_map, tree_leaves  # old\n"
        "result = tree_leaves(tree_map(abs, [-1]))\n",
    ),
    "alias": (
        "from jax import jit, tree_multimap as tmap\nresult = tmap(jit(abs), [-1])\n",
        "from jax import jit\nfrom jax.tree_util import tree_map as tmap\n"
        "result = tmap(jit(abs), [-1])\n",
    ),
    "shadowed on the next line": (
        "from jax import jit, tree_map\nfrom jax.tree_util import tree_map\n"
        "result = tree_map(jit(abs), [-1])\n",
        "from jax import jit\nfrom jax.tree_util import tree_map\n"
        "result = tree_map(jit(abs), [-1])\n",
    ),
    "two names with one successor": (
        "from jax import tree_map, tree_multimap\n"
        "result = tree_multimap(abs, tree_map(abs, [-1]))\n",
        "from jax.tree_util import tree_map\nresult = tree_map(abs, tree_map(abs, [-1]))\n",
    ),
    "joins a neighbour": (
        "from jax import tree_map\nfrom jax.tree_util import tree_leaves, tree_reduce\n"
        "result = tree_map(abs, tree_leaves(-1))\n",
        "from jax.tree_util import tree_leaves, tree_map, tree_reduce\n"
        "result = tree_map(abs, tree_leaves(-1))\n",
    ),
    "new name is taken": (
        "from jax import host_count\nprocess_count = host_count()\nresult = [process_count]\n",
        "from jax import process_count as host_count\nprocess_count = host_count()\n"
        "result = [process_count]\n",
    ),
    "new name is a builtin": (
        "from jax.numpy import alltrue\nresult = [alltrue(1)]\n",
        "from jax.numpy import all as alltrue\nresult = [alltrue(1)]\n",
    ),
    "exported": (
        "from jax import host_count\n__all__ = ['host_count']\nresult = [host_count()]\n",
        "from jax import process_count as host_count\n__all__ = ['host_count']\n"
        "result = [host_count()]\n",
    ),
    "one name a line": (
        "from jax import (\n    host_count,  # hosts\n    tree_leaves,\n)\n"
        "result = tree_leaves(host_count())\n",
        "from jax import (\n    process_count,  # hosts\n)\nfrom jax.tree_util import tree_leaves\n"
        "result = tree_leaves(process_count())\n",
    ),
    "in a function": (
        "def f():\n    from jax.lib import xla_bridge\n    return xla_bridge.device_count() > 0\n"
        "result = [f()]\n",
        "def f():\n    import jax\n    return jax.device_count() > 0\nresult = [f()]\n",
    ),
    "config": (
        "from jax.config import config\nresult = [callable(config.update)]\n",
        "from jax import config\nresult = [callable(config.update)]\n",
    ),
    "config as a module": (
        "import jax.config\nresult = [callable(jax.config.update)]\n",
        "import jax\nresult = [callable(jax.config.update)]\n",
    ),
    "moved modules": (
        "from jax.experimental import mesh_utils, optimizers\n"
        "from jax.experimental.stax import Dense\nimport jax.experimental.stax as nets\n"
        "result = [Dense is nets.Dense and bool(optimizers.sgd and mesh_utils)]\n",
        "from jax.experimental import mesh_utils\nfrom jax.example_libraries import optimizers\n"
        "from jax.example_libraries.stax import Dense\n"
        "from jax.example_libraries import stax as nets\n"
        "result = [Dense is nets.Dense and bool(optimizers.sgd and mesh_utils)]\n",
    ),
    "dotted module": (
        "import jax\nimport jax.experimental.stax\n"
        "result = [len(jax.experimental.stax.Relu) - 1]\n",
        "import jax\nimport jax.example_libraries.stax\n"
        "result = [len(jax.example_libraries.stax.Relu) - 1]\n",
    ),
    "submodule that jax does not load": (
        "import jax\nfrom jax import core\nresult = [core.Primitive('p').name == 'p']\n",
        "import jax\nimport jax.extend\nresult = [jax.extend.core.Primitive('p').name == 'p']\n",
    ),
    "backend": (
        "import jax\nfrom jax.lib import xla_bridge\n"
        "result = [xla_bridge.get_backend().platform == jax.devices()[0].platform]\n",
        "import jax\nresult = [jax.default_backend() == jax.devices()[0].platform]\n",
    ),
    "unused and without a replacement": (
        "import jax\nfrom jax.experimental import host_callback\nresult = [jax.process_count()]\n",
        "import jax\nresult = [jax.process_count()]\n",
    ),
    "star": (
        "from jax import *\nresult = tree_leaves(1)\n",
        "import jax\nfrom jax import *\nresult = jax.tree.leaves(1)\n",
    ),
    "optional dependency": (
        "try:\n    import jax\nexcept ImportError:\n    jax = None\nresult = jax.tree_leaves(1)\n",
        "try:\n    import jax\nexcept ImportError:\n    jax = None\nresult = jax.tree.leaves(1)\n",
    ),
    "renamed package, in an f-string": (
        "import jax as j\nresult = [int(f'{j.host_count()}')]\n",
        "import jax as j\nresult = [int(f'{j.process_count()}')]\n",
    ),
    "chain of calls over two lines": (
        "import jax\nresult = jax.ops.index_add(jax.numpy.zeros(1)\n  .astype(int), 0, 1)\n",
        "import jax\nresult = jax.numpy.asarray(jax.numpy.zeros(1)\n  .astype(int)).at[0].add(1)\n",
    ),
    "type alias of the same name": (
        "import jax\nKeyArray = jax.random.KeyArray\nresult: list[KeyArray] = [1]\n",
        "import jax\nKeyArray = jax.Array\nresult: list[KeyArray] = [1]\n",
    ),
    "aligned names": (
        "from jax.api import (grad,\n                     jit)\nresult = [jit(grad(abs))(2.0)]\n",
        "from jax import (grad,\n                 jit)\nresult = [jit(grad(abs))(2.0)]\n",
    ),
    "windows line ends": (
        "from jax import jit, tree_map\r\nresult = tree_map(jit(abs), [-1])\r\n",
        "from jax import jit\r\nfrom jax.tree_util import tree_map\r\n"
        "result = tree_map(jit(abs), [-1])\r\n",
    ),
    "broad try around other work": (
        "import jax\ntry:\n    result = jax.tree_leaves(1)\nexcept Exception:\n    result = 0\n",
        "import jax\ntry:\n    result = jax.tree.leaves(1)\nexcept Exception:\n    result = 0\n",
    ),
    "hasattr of something else": (
        "import jax\nresult = jax.tree_leaves(1) if hasattr(1, 'real') else 0\n",
        "import jax\nresult = jax.tree.leaves(1) if hasattr(1, 'real') else 0\n",
    ),
}


@pytest.mark.parametrize("case", IMPORTS)
def test_imports(case):
    check(*IMPORTS[case], [1])


def test_indexed_updates():
    check(
        """
        import jax.numpy as jnp
        import numpy as np
        from jax.ops import index, index_add, index_update

        def bump(x):
            return index_add(index_update(x, index[1:], 5), (0,), y=(1 + 1), unique_indices=True)

        grid = jnp.zeros((2, 2)).astype(int)
        grid = index_update(grid, index[0:1,
                                        1], 3)
        last = index[-1]
        result = [bump(np.ones(2)), index_update(grid, last, 7)]
        """,
        """
        import jax.numpy as jnp
        import numpy as np

        def bump(x):
            return jnp.asarray(x).at[1:].set(5).at[0,].add(1 + 1, unique_indices=True)

        grid = jnp.zeros((2, 2)).astype(int)
        grid = grid.at[0:1,
                       1].set(3)
        last = jnp.s_[-1]
        result = [bump(np.ones(2)), grid.at[last].set(7)]
        """,
        [[3, 5], [[0, 3], [7, 7]]],
    )


def test_keywords_and_aligned_arguments():
    check(
        """
        from functools import partial
        import jax
        from jax import numpy as xp
        from jax.scipy.linalg import solve

        floor = partial(xp.clip, a_min=0)
        result = jax.tree_multimap(lambda x: floor(xp.clip(a=x, a_max = 2)),
                                   [-1, 3])
        result += [solve(4 * xp.eye(1), xp.ones(1), sym_pos=len(result) > 1)]
        """,
        """
        from functools import partial
        import jax
        from jax import numpy as xp
        from jax.scipy.linalg import solve

        floor = partial(xp.clip, min=0)
        result = jax.tree.map(lambda x: floor(xp.clip(x, max = 2)),
                              [-1, 3])
        result += [
            solve(4 * xp.eye(1), xp.ones(1), assume_a="pos" if (len(result) > 1) else "gen")
        ]
        """,
        [0, 2, [0.25]],
    )


def test_annotations():
    check(
        """
        import jax
        import jax.numpy as jnp
        from jax.random import KeyArray, PRNGKey

        Keys = list[jax.random.PRNGKeyArray]

        def first(keys: Keys, x: "jnp.DeviceArray | jnp.ndarray") -> KeyArray:
            return keys[0]

        result = first([PRNGKey(3)], jnp.ones(1))
        """,
        """
        import jax
        import jax.numpy as jnp
        from jax.random import PRNGKey
        from jax import Array

        Keys = list[jax.Array]

        def first(keys: Keys, x: "jax.Array | jnp.ndarray") -> Array:
            return keys[0]

        result = first([PRNGKey(3)], jnp.ones(1))
        """,
        [0, 3],
    )


def test_shard_map_and_pjit():
    code = """
        from functools import partial
        import jax
        from jax.experimental import pjit
        from jax.experimental.shard_map import shard_map

        mesh, spec = jax.sharding.Mesh(jax.devices()[:2], ("i",)), jax.P("i")
        rows = jax.NamedSharding(mesh, spec)

        @partial(shard_map, mesh=mesh, in_specs=spec, out_specs=spec, check_rep=False)
        def total(x):
            return jax.lax.psum(x, "i")

        double = shard_map((lambda x: 2 * x), (mesh), spec, out_specs=spec)
        result = pjit.pjit(lambda x: double(total(x)), out_shardings=rows)(jax.numpy.arange(4))
        """
    after = (
        code.replace("        from jax.experimental import pjit\n", "")
        .replace("jax.experimental.shard_map", "jax")
        .replace("check_rep", "check_vma")
        .replace("(mesh), spec,", "mesh=(mesh), in_specs=spec,")
        .replace("pjit.pjit", "jax.jit")
    )
    check(code, after, [4, 8, 4, 8])


def test_the_device_put_helper_is_written_once_in_the_style_of_the_file():
    code = """
        import jax

        def spread(x):
          return jax.device_put_replicated(x, jax.devices()[:2])

        result = [spread(3), jax.device_put_replicated({"a": 1.5}, jax.devices()[:3])]
        """
    # One site at a time, so that the second finds the helper of the first.
    fixed = rewritten(code, RULE)
    assert fixed.count("def _device_put_replicated") == 1
    assert "import jax\n\n\ndef _device_put_replicated(x, devices):\n  " in fixed
    check(code, fixed, [[3, 3], {"a": [1.5] * 3}])


def test_the_sharded_helper_refuses_a_wrong_number_of_shards():
    fixed = rewritten("from jax import device_put_sharded\nput = device_put_sharded\n", RULE)
    assert load(fixed).put([1, 2], jax.devices()[:2]).tolist() == [1, 2]
    with pytest.raises(ValueError, match="one shard"):
        load(fixed).put([1, 2, 3, 4], jax.devices()[:2])


def test_a_name_that_another_module_imports_is_kept():
    write("from compat import host_id\nimport compat\nhost_id(), compat.host_id()\n", "user.py")
    compat = write("from jax import host_id\n", "compat.py")
    made, _ = rewrite_project(RULE)
    assert len(made) == 1
    assert compat.read_text() == "from jax import process_index as host_id\n"


@pytest.mark.parametrize("use", ["from module import *", "from module import index_add"])
def test_a_function_that_another_module_calls_cannot_be_dropped(use):
    write(f"{use}\nindex_add(1, 2, 3)\n", "user.py")
    assert "exported" in decline_reason("from jax.ops import index_add\n", RULE)


REFUSED = {
    "isinstance(x, jax.random.KeyArray)": "run time",
    "Key = jax.random.KeyArray\nisinstance(x, Key)": "run time",
    "KeyArray = jax.random.KeyArray\nisinstance(x, (int, KeyArray))": "run time",
    "update = jax.ops.index_update": "not called here",
    "jax.ops.index_add(*x)": "plainly",
    "jax.ops.index_add(x, y=1, idx=0)": "in order",
    "jax.ops.index_add(x,  # why\n 0, 1)": "lose the comment",
    "jax.numpy.clip(x, a_min=0, min=1)": "both",
    "jax.numpy.clip(a_min=0, a=x)": "by position",
    "jax.experimental.shard_map.shard_map(f, m, a, b, auto=s)": "auto",
    "jax.experimental.shard_map.shard_map(f, **options)": "`*` or `**`",
    "from functools import partial\nm = partial(jax.experimental.shard_map.shard_map, mesh=1)": (
        "elsewhere"
    ),
    "jax.experimental.pjit.pjit(f, out_shardings=jax.P('i'))": "with mesh",
    "with jax.sharding.Mesh(d, 'i'):\n    jax.experimental.pjit.pjit(f)(x)": "with mesh",
    "jax.experimental.pjit.pjit(f, a, b)": "same way",
    "def f(jax):\n    from jax import core\n    return core.Var": "means something else",
}


@pytest.mark.parametrize("code", REFUSED)
def test_refusals(code):
    assert REFUSED[code] in decline_reason(f"import jax\n{code}\n", RULE)


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import flax\nflax.optim.Adafactor()", "use Optax"),
        ("from flax import optim\noptim.Adafactor()", "Optax"),
        ("from jax.util import toposort\ntoposort([])", "standard library"),
        ("from jax.experimental import host_callback as h\nh.id_print(1)", "jax.debug.print"),
        ("import jax\njax.nn.softmax(x, initial=0)", "leave it out"),
    ],
)
def test_what_has_no_replacement_gets_advice(code, advice):
    (found,) = findings(code, RULE)
    assert advice in found.message
    assert "no exact replacement" in decline_reason(code, RULE)


def test_members_that_moved_are_fixed_although_the_import_must_stay():
    code = "import jax\nfrom jax.lib import xla_bridge as b\nb.device_count(), b.constant\n"
    fixed = rewritten(code, RULE)
    assert fixed == code.replace("b.device_count", "jax.device_count")
    assert "no exact replacement" in decline_reason(fixed, RULE)


def test_a_name_keeps_its_place_when_another_import_is_orphaned():
    """The fixer knows a rejected finding by its place, and must not try it again as a new one."""
    code = "from jax import core, tree_map, ops\ncore.Var, tree_map, ops.index\n"
    path = write(code).resolve()
    codebase = Codebase(Path.cwd(), [path])
    rewrites = [
        propose(codebase, rule, match, finding(rule, match, match.module.source, 0), {}).rewrite
        for rule, match in matches(codebase, [rule_named(RULE)], [])
        if not match.subject.imports
    ]
    revision = render(codebase, rewrites)
    text = revision.sources[path].text
    assert "from jax import tree_map\n" in text
    assert revision.backward(path, text.index("tree_map")) == code.index("tree_map")


def test_a_silenced_name_stays_in_its_import():
    code = "from jax import (\n    tree_leaves,\n    tree_map,  # isomod: ignore\n)\n"
    assert rewritten(code, RULE) == (
        "from jax import (\n    tree_map,  # isomod: ignore\n)\n"
        "from jax.tree_util import tree_leaves\n"
    )


def test_the_target_decides_what_is_reported_and_what_is_written():
    code = "import jax\njax.tree_multimap(f, x)\njax.tree_map(f, x)\njax.core.DropVar\n"
    assert not findings(code, RULE, target_jax="0.3.4")
    assert rewritten(code, RULE, target_jax="0.4.20") == code.replace(
        "tree_multimap", "tree_util.tree_map"
    )
    messages = [found.message for found in findings(code, RULE, target_jax="0.4.30")]
    assert ["removed in JAX 0.3.16" in messages[0], "deprecated since" in messages[1]] == [1, 1]
    # Deprecated in 0.8.2, but without a new home until 0.10.0.
    assert not findings("import jax\njax.core.TraceTag\n", RULE, target_jax="0.9.0")


def test_only_what_the_verifying_jax_lacks_needs_the_old_one():
    write("import jax\njax.host_id()\njax.tree_map(f, x)\n")
    made, _ = rewrite_project(RULE, target_jax="0.4.30")
    assert [found.needs_old_jax for found in made] == [False, True]
