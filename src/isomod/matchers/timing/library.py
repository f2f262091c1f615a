"""Which library calls put work on the device, which wait for it, and which do neither."""

from enum import Enum, auto

from isomod.analysis.library.actions import MUTATING_METHODS, words
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import ARRAY_METHODS, library_result


class Does(Enum):
    IGNORE = auto()  # Looks at no array's values, and returns none.
    PASS_ON = auto()  # Returns its arguments in another form.
    COLLECT = auto()  # Keeps its arguments in its receiver.
    MAKE = auto()  # Makes an array that nobody would time.
    LIGHT = auto()
    HEAVY = auto()
    BLOCK = auto()
    FETCH = auto()  # Needs its arguments' values, or may.


_HEAVY = words(
    "dot matmul einsum tensordot vdot kron sort argsort convolve correlate dot_general conv"
    " conv_general_dilated scan fori_loop while_loop map associative_scan dot_product_attention"
)
_MAKING = words(
    "array asarray zeros ones empty full zeros_like ones_like arange linspace eye reshape stack"
    " concatenate key PRNGKey split fold_in float32 int32 bfloat16 float16 stop_gradient"
)
_IGNORING = words("len isinstance type id range hasattr callable", "builtins.")
_PASSING = words(
    "list tuple dict zip enumerate reversed iter next sum abs getattr", "builtins."
) | words("dataclasses.replace functools.partial tqdm.tqdm")
_PASSING_PACKAGES = ("jax.", "optax.", "flax.nnx.", "flax.jax_utils.", "equinox.")
_PASSING_METHODS = words("items values keys get pop replace _replace copy reshape ravel squeeze")


def function_does(name: str) -> Does:
    short = name.rpartition(".")[2]
    if name in ("jax.block_until_ready", "jax.device_get") or short == "sync_global_devices":
        return Does.BLOCK
    if name in _IGNORING:
        return Does.IGNORE
    if name.startswith("jax.") and library_result(name) in (Kind.ARRAY, Kind.TREE):
        if short in _HEAVY or ".linalg." in name or ".fft." in name:
            return Does.HEAVY
        if short.startswith("save"):
            return Does.FETCH
        return Does.MAKE if short in _MAKING else Does.LIGHT
    if name in ("jax.device_put", "jax.image.resize"):
        return Does.LIGHT
    is_passing = name in _PASSING or name.startswith(_PASSING_PACKAGES)
    return Does.PASS_ON if is_passing and not name.startswith("jax.debug.") else Does.FETCH


def method_does(name: str, *, is_on_device: bool) -> Does:
    if name == "block_until_ready":
        return Does.BLOCK
    if name in _PASSING_METHODS:
        return Does.PASS_ON
    if name in ARRAY_METHODS | {"set", "apply_gradients"}:
        if not is_on_device:
            return Does.PASS_ON
        return Does.HEAVY if name in _HEAVY else Does.LIGHT
    return Does.COLLECT if name in MUTATING_METHODS else Does.FETCH
