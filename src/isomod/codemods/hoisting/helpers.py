"""The local functions that a jitted function calls, when it leaves the function around it."""

import ast

from isomod.analysis.effects.calls import Reach
from isomod.analysis.effects.state import StateRead, is_constant
from isomod.analysis.model.dataflow import free_reads
from isomod.analysis.model.module import Function
from isomod.analysis.model.syntax import Def, brief, is_docstring, walk_all
from isomod.codemods.editing.editor import Editor
from isomod.codemods.hoisting.loop_state import loop_assumptions
from isomod.matchers.hoisting.jit_sites import JitSite
from isomod.rewrite import Declined


def private_helpers(site: JitSite, function: Function) -> list[ast.stmt]:
    """Those beside it that nothing else uses, and that mean the same inside it."""
    module, core = site.module, site.layers[-1].node
    if not isinstance(core, ast.FunctionDef) or module.function(core) != function:
        return []
    hidden = module.scopes.opened_by[core].bindings.keys()
    found: list[ast.stmt] = []
    for node in reversed(module.block(core)):
        if isinstance(node, ast.FunctionDef) and node is not core and not node.decorator_list:
            reads, users = module.reads(function.scope, node.name), set(walk_all([core, *found]))
            is_private = bool(reads) and users.issuperset(reads)
            is_plain = len(function.scope.bindings[node.name]) == 1 and not node.args.defaults
            is_hidden = any(read.id in hidden for read in free_reads(module, [node]))
            found[:0] = [node] if is_private and is_plain and not is_hidden else []
    return found


def take_in(site: JitSite, helpers: list[ast.stmt], editor: Editor) -> None:
    core = site.layers[-1].node
    if helpers and isinstance(core, Def):
        text = "".join(f"{piece}\n" for piece in editor.cut(helpers))
        editor.insert_above(core.body[is_docstring(core.body[0])], text)


def enclosing_home(function: Function, code: list[ast.AST]) -> Function | None:
    """The function further out, if the code calls one of its local functions and so stays in it."""
    module = function.module
    outer = module.function(function.node)
    if outer is None or module.loops(function.node):
        return None
    reads = (read for read in free_reads(module, code) if module.owner(read) is outer.scope)
    return outer if any(isinstance(b, Def) for r in reads for b in module.bindings(r)) else None


def assumptions_in(outer: Function, reach: Reach, state: list[StateRead]) -> list[str]:
    """Declines unless what the code captures stays the same for one call of `outer`."""
    state = [read for read in state if not is_constant(read, reach)]
    for read in state:
        bindings = read.module.bindings(read.node) if isinstance(read.node, ast.Name) else []
        if len(bindings) > 1 or any(map(read.module.loops, bindings)):
            raise Declined(f"it reads {brief(read.node)}, which may change between calls")
    return loop_assumptions(outer.module, outer.node, {node for _, node in reach.nodes()}, state)
