"""What a call does besides returning a value: to the program, to the device and to keys."""

from enum import Enum

from isomod.analysis.library.notation import Column, true_of
from isomod.analysis.library.results import ARRAY_LIBRARIES, ARRAY_METHODS, METADATA


def words(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + word for word in text.split())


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


class Work(Enum):
    IGNORE = "looks at no array's values, and returns none"
    PASS_ON = "returns its arguments in another form"
    COLLECT = "keeps its arguments in its receiver"
    MAKE = "makes an array that nobody would time"
    LIGHT = "queues a little work on the device"
    HEAVY = "queues work that is worth timing"
    BLOCK = "waits for the device"
    FETCH = "needs its arguments' values, or may"


class KeyUse(Enum):
    SEED = "makes a key from a number"
    DERIVE = "makes new keys from its first argument"
    DRAW = "draws numbers from its first argument"


_MUTATING_METHODS = """.{append appendleft extend insert pop popleft popitem remove discard clear
    update setdefault add sort reverse fill resize put itemset}"""

ACTION = Column(
    Action.UNKNOWN,
    {
        Action.PURE: ARRAY_METHODS
        + """ jax numpy scipy math cmath functools itertools operator typing collections string
            dataclasses einops optax chex copy re enum os.path builtins
            .{block_until_ready item nonzero tolist view get items keys values index count format
                join split startswith endswith strip lower upper _replace _asdict}""",
        Action.PRINT: "builtins.print pprint logging absl.logging warnings tqdm rich"
        " sys.{stdout stderr}",
        Action.IO: """builtins.{open input exec eval exit quit breakpoint __import__ __magic__}
            numpy.{save savez savez_compressed savetxt load loadtxt genfromtxt fromfile memmap}
            jax.{numpy.save numpy.savez numpy.load distributed profiler}
            os sys.exit io pathlib shutil tempfile glob subprocess socket urllib http requests
            pickle json.{dump load} csv sqlite3 threading multiprocessing concurrent scipy.io
            matplotlib seaborn PIL imageio cv2 h5py pandas wandb mlflow tensorboardX orbax
            tensorflow tensorflow_datasets datasets torchvision flax.training.checkpoints
            absl.app huggingface_hub""",
        Action.RANDOM: "numpy.random random secrets uuid",
        Action.CLOCK: "time timeit datetime",
        Action.CONFIGURE: "jax.{config.update clear_caches set_mesh} numpy.seterr",
        Action.MUTATE: _MUTATING_METHODS
        + """ builtins.{setattr delattr next} operator.{setitem delitem iadd isub imul}
            numpy.{copyto put place putmask fill_diagonal put_along_axis add.at subtract.at}
            heapq.{heappush heappop heapify} bisect.insort""",
        Action.UNKNOWN: "builtins.{globals locals vars getattr super} scipy.stats"
        " os.{environ getenv}",
    },
)
WORK = Column(
    Work.FETCH,
    {
        Work.COLLECT: _MUTATING_METHODS,
        Work.LIGHT: f"{ARRAY_LIBRARIES} {ARRAY_METHODS} .set .apply_gradients jax.device_put"
        " jax.image.resize",
        Work.PASS_ON: """jax jax.nn.initializers optax flax.{nnx jax_utils} equinox tqdm.tqdm
            builtins.{list tuple dict zip enumerate reversed iter next sum abs getattr}
            dataclasses.replace functools.partial
            .{items values keys get pop replace _replace copy reshape ravel squeeze}""",
        Work.IGNORE: METADATA + " builtins.{len isinstance type id range hasattr callable}",
        Work.MAKE: """jax.{numpy lax}.{empty full reshape concatenate split} jax.lax.stop_gradient
            jax.numpy.{array asarray zeros ones zeros_like ones_like arange linspace eye stack
                float32 int32 bfloat16 float16} jax.random.{key PRNGKey split fold_in}""",
        Work.HEAVY: """jax.{numpy scipy scipy.sparse lax}.linalg jax.{numpy scipy}.fft
            jax.numpy.{dot matmul einsum tensordot vdot kron sort argsort} .{dot argsort}
            jax.{numpy scipy.signal}.{convolve correlate} jax.nn.dot_product_attention
            jax.lax.{dot dot_general sort conv conv_general_dilated scan fori_loop while_loop map
                associative_scan}""",
        Work.BLOCK: """jax.{block_until_ready device_get} .block_until_ready
            jax.experimental.multihost_utils.sync_global_devices""",
        Work.FETCH: "jax.debug jax.numpy.{save savez}",
    },
)
FETCHES = true_of(
    "builtins.{float int complex} math numpy scipy jax.device_get"
    " .{item tolist tobytes block_until_ready}",
    # These read only an array's type, or hand over to its own methods, and so work on a tracer.
    but="""math.prod numpy.{all amax amin any argmax argmin argsort around array_split can_cast
        common_type cumprod cumsum diag_indices_from dtype finfo flip hsplit iinfo imag iscomplexobj
        isreal isrealobj isscalar issubdtype iterable max mean min moveaxis ndim permute_dims prod
        promote_types real repeat reshape result_type rollaxis round searchsorted shape size split
        squeeze std sum swapaxes transpose tril_indices_from triu_indices_from unstack var vsplit
        vectorize}""",
)
CALLS_HOST = true_of("""jax.{pure_callback experimental.io_callback debug.callback debug.print}
    jax.experimental.host_callback.{call id_tap id_print} jax_tqdm""")
TELLS_TIME = true_of("""time.{time perf_counter monotonic process_time} timeit.default_timer
    time.{time perf_counter monotonic process_time}_ns
    datetime.datetime.{now utcnow today} datetime.date.today""")
KEY_USE = Column[KeyUse | None](
    None,
    {
        KeyUse.SEED: "jax.random.{PRNGKey key}",
        KeyUse.DERIVE: "jax.random.{split fold_in}",
        KeyUse.DRAW: """jax.random.{ball bernoulli beta binomial bits categorical cauchy chisquare
            choice dirichlet double_sided_maxwell exponential f gamma generalized_normal geometric
            gumbel laplace loggamma logistic lognormal maxwell multinomial multivariate_normal
            normal orthogonal pareto permutation poisson rademacher randint rayleigh shuffle t
            triangular truncated_normal uniform wald weibull_min}""",
    },
)
