"""What the analysis knew about a pmapped function, it still knows after the fix."""

from support import rewritten

import isomod
from isomod.analysis.values import Level, entry_level
from isomod.engine.targets import targets


def test_the_function_is_still_traced_with_its_static_arguments():
    code = """
        import jax

        def scale(x, n):
            return x * n

        run = jax.pmap(scale, "i", static_broadcasted_argnums=1)
    """
    rewritten(code, "pmap-to-shard-map")
    (codebase,) = targets(["."], isomod.Settings(), []).python
    module = codebase.module(codebase.checked[0])
    (scale,) = module.scopes.top.bindings["scale"]
    assert [entry_level(module, p) for p in scale.args.args] == [Level.STAGED, Level.NONE]
