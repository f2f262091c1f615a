"""What a call returns."""

from enum import Enum

from isomod.analysis.library.notation import Column, true_of


class Result(Enum):
    ARRAY = "a JAX array or, from a method, an array like its receiver"
    MASK = "an array of booleans"
    VIEW = "the array whose attribute this is, seen another way"
    SEQUENCE = "a list or tuple of arrays, which only a Python number can index"
    TREE = "an array, or a pytree of arrays"
    NUMPY = "a NumPy array or scalar"
    INT = "a Python integer"
    FLOAT = "a Python float"
    INTEGERS = "a sequence of Python integers"
    HOST = "some other value that is never traced"
    FUNCTION = "a function or a class, such as an initializer or a lifted module"
    UNKNOWN = "anything"


OF_ARRAYS = (Result.ARRAY, Result.MASK, Result.SEQUENCE, Result.TREE)
ARRAY_LIBRARIES = "jax.{numpy random nn lax scipy ops}"
ARRAY_METHODS = """.{all any argmax argmin argsort astype clip conj copy cumprod cumsum diagonal dot
    flatten max mean min prod ravel repeat reshape round squeeze std sum swapaxes take trace
    transpose var}"""
METADATA = """.{shape ndim size dtype itemsize nbytes weak_type aval sharding device}
    {numpy jax.numpy}.{shape ndim size dtype finfo iinfo result_type promote_types can_cast isdtype
        issubdtype isscalar iscomplexobj isrealobj iterable broadcast_shapes einsum_path}
    jax.lax.{axis_size dtype broadcast_shapes conv_dimension_numbers padtype_to_pads}
    jax.lax.{conv conv_general conv_transpose reduce_window}_shape_tuple
    jax.dtypes.{canonicalize_dtype finfo iinfo issubdtype result_type}
    jax.random.{key_dtype key_impl}"""

RESULT = Column(
    Result.UNKNOWN,
    {
        Result.ARRAY: f"""{ARRAY_LIBRARIES} {ARRAY_METHODS}
            .at[].{{get set add subtract multiply mul divide power min max apply}}""",
        Result.MASK: """.{any all} jax.lax.is_finite jax.numpy.logical_{and or not xor}
            jax.numpy.is{close complex finite in inf nan neginf posinf real}
            jax.numpy.{any all allclose equal not_equal greater greater_equal less less_equal}""",
        Result.VIEW: ".{T mT real imag}",
        Result.SEQUENCE: """jax.lax.{split unstack} jax.numpy.{split array_split hsplit vsplit
            dsplit unstack meshgrid broadcast_arrays unravel_index nonzero ix_}
            jax.numpy.{tril triu diag}_{indices indices_from}""",
        Result.TREE: """jax.numpy.{histogram histogram2d histogramdd divmod modf frexp gradient
                unique unique_all unique_counts unique_inverse}
            jax.lax.{scan map fori_loop while_loop cond switch associative_scan stop_gradient top_k
                approx_max_k approx_min_k sort_key_val custom_root custom_linear_solve}
            jax.{numpy scipy lax}.linalg.{eigh qr svd} jax.numpy.linalg.{eig slogdet lstsq}
            jax.lax.linalg.{eig lu schur} jax.scipy.linalg.{lu lu_factor cho_factor polar schur}
            jax.scipy.sparse.linalg.{cg bicgstab gmres} jax.scipy.signal.{stft istft csd welch}""",
        Result.NUMPY: "numpy",
        Result.HOST: METADATA
        + """ jax.device_get .{item tolist tobytes} builtins.{complex bool str repr format any all
            isinstance issubclass hasattr callable type id hash slice ord chr}
            jax.numpy.{printoptions get_printoptions set_printoptions}""",
        Result.INT: "builtins.{len int} math.{ceil floor prod} .{ndim size}",
        Result.FLOAT: "builtins.float math",
        Result.INTEGERS: "builtins.range .shape",
        Result.FUNCTION: "{jax.nn flax.linen flax.nnx}.initializers"
        " flax.linen.{vmap scan jit remat remat_scan checkpoint map_variables custom_vjp}",
        Result.UNKNOWN: "jax.numpy.{vectorize frompyfunc} jax.lax.composite",
    },
)
IS_METADATA = true_of(METADATA)
RETURNS_ARGUMENT = true_of("""
    jax.lax.{stop_gradient with_sharding_constraint optimization_barrier} optax.apply_updates
    jax.{block_until_ready named_call custom_jvp custom_vjp ad_checkpoint.checkpoint_name}
    flax.jax_utils.{replicate unreplicate} flax.core.{freeze unfreeze} copy.{copy deepcopy}
    builtins.{iter reversed} tqdm.tqdm .{block_until_ready copy replace _replace apply_gradients}
""")
GIVES_FLOATS = true_of("""
    jax.{numpy lax}.{exp expm1 log log1p sqrt sin cos tan tanh} jax.random.{normal uniform}
    jax.numpy.{divide true_divide mean std var linspace linalg.norm} jax.lax.logistic
    jax.{numpy scipy}.linalg.{solve inv} jax.scipy.special.{expit softmax logsumexp}
    {jax.nn flax.linen flax.nnx}.{sigmoid softplus softmax logsumexp tanh}
""")
KEEPS_FLOAT_DTYPE = true_of(
    "jax.numpy.{zeros_like ones_like sum mean abs exp log sin cos tanh sqrt square reshape ravel}"
)
