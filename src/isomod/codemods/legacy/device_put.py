"""Writes `device_put_replicated` and `device_put_sharded` into the module that uses them."""

import ast

from isomod.analysis.model.module import Module
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.imports import existing_spelling
from isomod.codemods.editing.names import Names
from isomod.matchers.legacy.sites import Use, legacy_sites

# Stacking keeps weak types, which `make_array_from_single_device_arrays` drops. The rows meet on
# one device first, because `stack` refuses arrays that are committed to different ones.
_PLACEMENT = """\
    mesh = {jax}.sharding.Mesh(devices, ("devices",))
    sharding = {jax}.NamedSharding(mesh, {jax}.P("devices"))
"""
_HELPERS = {
    "jax.device_put_replicated": '''\
def {name}(x, devices):
    """Copies each leaf to every device, along a new leading axis."""
{imports}{placement}
    def put(leaf):
        rows = [{jax}.device_put(leaf, devices[0])] * len(devices)
        return {jax}.device_put({jnp}.stack(rows), sharding)

    return {jax}.tree.map(put, x)
''',
    "jax.device_put_sharded": '''\
def {name}(shards, devices):
    """Stacks the shards along a new leading axis, one row per device."""
{imports}    if len(shards) != len(devices):
        raise ValueError("there must be one shard for each device")
{placement}
    def put(*leaves):
        rows = {jax}.device_put(leaves, devices[0])
        return {jax}.device_put({jnp}.stack(rows), sharding)

    return {jax}.tree.map(put, *shards)
''',
}
_LOCALS = {"x", "shards", "devices", "mesh", "sharding", "put", "leaf", "leaves", "rows"}


def helper_name(editor: Editor, use: Use) -> str:
    """Every site of a module makes the same edit here, so the helper is written once."""
    module = editor.module
    uses = (u for site in legacy_sites(module) for u in site.uses if u.api == use.api)
    first = min((module.top_statement(u.node) for u in uses), key=lambda node: node.lineno)
    wanted = "_" + use.api.name.rpartition(".")[2]
    # An earlier round may have written it.
    for node in module.tree.body[: module.tree.body.index(first)]:
        if isinstance(node, ast.FunctionDef) and node.name.startswith(wanted):
            expected = ast.parse(_helper(module, use.api.name, node.name, first)).body[0]
            is_only_meaning = module.scopes.top.bindings[node.name] == [node]
            if is_only_meaning and ast.dump(node) == ast.dump(expected):
                return node.name
    name = Names(module.source.words).new(wanted)
    code = _helper(module, use.api.name, name, first)
    editor.insert_above(first, _spaced(module, first, code), support=True)
    return name


def _helper(module: Module, api: str, name: str, above: ast.stmt) -> str:
    jax, imports = existing_spelling(module, "jax", above), ""
    jnp = existing_spelling(module, "jax.numpy", above)
    if jax is None or jnp is None or {jax, jnp} & _LOCALS:
        # The module may import JAX late on purpose.
        jax, jnp, imports = "jax", "jax.numpy", "    import jax\n\n"
    placement = _PLACEMENT.format(jax=jax)
    code = _HELPERS[api].format(name=name, jax=jax, jnp=jnp, imports=imports, placement=placement)
    return style.indented_like(module, code)


def _spaced(module: Module, below: ast.stmt, code: str) -> str:
    """Two blank lines on either side of a function."""
    top = layout.first_commented_line(module, below)
    blanks = next((n for n in (0, 1) if not layout.is_blank(module, top - 1 - n)), 2)
    return "\n" * (2 - blanks if top > 1 else 0) + code + "\n\n"
