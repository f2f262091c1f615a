"""Whether code can be run unasked: it must leave files, processes and the network alone."""

import ast

from isomod.analysis.effects import Effect, reach_of
from isomod.analysis.library import Action, words
from isomod.analysis.module import Module
from isomod.analysis.names import qualified_name
from isomod.analysis.syntax import last_name
from isomod.project.notebooks.stand_ins import MAGIC

# These compute, whatever else is unknown about them.
_COMPUTING_LIBRARIES = ("flax.", "haiku.", "equinox.", "builtins.", "scipy.", "argparse.", "os.")
# By the start of a name. Figures are drawn in memory, since a run has no window.
_HARMLESS = tuple(
    words("abc. contextlib. functools. inspect. types. json.loads json.dumps pickle.dumps sys.exit")
    | words("Lock RLock local", "threading.")
    | words("tensorflow_probability. distrax. funsor. jaxopt. jaxtyping. ml_collections.")
    | words("distributions. infer. handlers. optim. sample param plate deterministic", "numpyro.")
    | words("metrics. preprocessing. model_selection. linear_model. datasets.make_", "sklearn.")
    | words("pyplot. lines. patches. colors. cm.", "matplotlib.")
    | words("fastprogress. arviz.from_dict arviz.from_numpyro arviz.summary arviz.plot_")
    | {f"builtins.{MAGIC}"}  # A notebook's shell lines and magics are never run.
)
# What a harmless library or one of its objects must still not be asked to do.
_FILES_AND_WINDOWS = words(
    "savefig save imsave imread to_netcdf to_csv switch_backend pause ginput waitforbuttonpress"
)


def outside_effect(module: Module, code: list[ast.AST]) -> str | None:
    found = filter(_may_leave_the_program, reach_of(module, code).effects())
    return next(map(str, found), None)


def _may_leave_the_program(effect: Effect) -> bool:
    if effect.action not in (Action.IO, Action.UNKNOWN):
        return False
    if effect.target and last_name(effect.target) in _FILES_AND_WINDOWS:
        return True
    library = qualified_name(effect.module, effect.target) if effect.target else None
    if library and library.startswith(_HARMLESS):
        return False
    is_foreign = library is not None and not library.startswith(_COMPUTING_LIBRARIES)
    return effect.action is Action.IO or is_foreign
