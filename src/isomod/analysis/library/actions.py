"""What calls into the standard library, NumPy and JAX do, as far as their names tell."""

from enum import Enum


class Action(Enum):
    """The values complete the sentence "the call ..."."""

    PURE = "only computes"
    PRINT = "prints or logs"
    IO = "reaches outside the program"
    RANDOM = "draws host randomness"
    CLOCK = "reads the clock"
    CONFIGURE = "changes global configuration"
    MUTATE = "changes an object in place"
    REBIND = "rebinds an outer variable"
    SUSPEND = "hands control to its caller"
    UNKNOWN = "calls code that isomod cannot see into"


def words(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + word for word in text.split())


# The longest dotted prefix of a name decides.
_ACTIONS = {
    name: action
    for action, names in {
        Action.PURE: words(
            "jax numpy scipy math cmath functools itertools operator typing collections string"
            " dataclasses einops optax chex copy re enum os.path builtins"
        ),
        Action.PRINT: words(
            "builtins.print pprint logging absl.logging warnings tqdm rich sys.stdout sys.stderr"
        ),
        Action.IO: words(
            "open input exec eval exit quit breakpoint __import__ __magic__", "builtins."
        )
        | words("save savez savez_compressed savetxt load loadtxt genfromtxt", "numpy.")
        | words("fromfile memmap", "numpy.")
        | words("numpy.save numpy.savez numpy.load distributed profiler", "jax.")
        | words(
            "os sys.exit io pathlib shutil tempfile glob subprocess socket urllib http requests"
            " pickle json.dump json.load csv sqlite3 threading multiprocessing concurrent scipy.io"
            " matplotlib seaborn PIL imageio cv2 h5py pandas wandb mlflow tensorboardX orbax"
            " tensorflow tensorflow_datasets datasets torchvision flax.training.checkpoints"
            " absl.app huggingface_hub"
        ),
        Action.RANDOM: words("numpy.random random secrets uuid"),
        Action.CLOCK: words("time timeit datetime"),
        Action.CONFIGURE: words("jax.config.update jax.clear_caches jax.set_mesh numpy.seterr"),
        Action.MUTATE: words("setattr delattr next", "builtins.")
        | words(
            "copyto put place putmask fill_diagonal put_along_axis add.at subtract.at", "numpy."
        )
        | words("setitem delitem iadd isub imul", "operator.")
        | words("heapq.heappush heapq.heappop heapq.heapify bisect.insort"),
        Action.UNKNOWN: words("globals locals vars getattr super", "builtins.")
        | words("scipy.stats os.environ os.getenv"),
    }.items()
    for name in names
}

MUTATING_METHODS = words(
    "append appendleft extend insert pop popleft popitem remove discard clear update setdefault"
    " add sort reverse fill resize put itemset"
)
PURE_METHODS = words(
    "all any argmax argmin argsort astype block_until_ready clip conj copy cumprod cumsum diagonal"
    " dot flatten item max mean min nonzero prod ravel repeat reshape round squeeze std sum"
    " swapaxes take tolist trace transpose var view get items keys values index count format join"
    " split startswith endswith strip lower upper _replace _asdict"
)


def library_action(dotted: str) -> Action:
    while dotted:
        if dotted in _ACTIONS:
            return _ACTIONS[dotted]
        dotted = dotted.rpartition(".")[0]
    return Action.UNKNOWN
