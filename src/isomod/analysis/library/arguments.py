"""What a call's arguments are: shapes and axes, dtypes, or functions to call or transform."""

from typing import Literal

from isomod.analysis.library.notation import Column, parameters, true_of

CONCRETE = parameters("""
    {numpy jax.numpy}.{zeros ones empty full}(shape)  jax.lax.{full empty}(shape)
    {numpy jax.numpy}.{zeros ones full}_like(*, shape)
    {numpy jax.numpy}.{eye tri}(N, M)  {numpy jax.numpy}.indices(dimensions)
    {numpy jax.numpy}.{identity tril_indices triu_indices diag_indices fft.fftfreq fft.rfftfreq}(n)
    {numpy jax.numpy}.arange(start, stop, step)  {numpy jax.numpy}.{lin log geom}space(_, _, num)
    {numpy jax.numpy}.{reshape broadcast_to}(_, shape)  {numpy jax.numpy}.resize(_, new_shape)
    {numpy jax.numpy jax.lax}.tile(_, reps)  {numpy jax.numpy}.pad(_, pad_width)
    {numpy jax.numpy}.{split array_split}(_, indices_or_sections)
    {numpy jax.numpy}.fft.{fft rfft ifft irfft}(_, n)  jax.numpy.{diff linalg.matrix_power}(_, n)
    jax.numpy.{sum mean max min prod std var any all argmax argmin cumsum sort argsort flip squeeze
        expand_dims concatenate stack}(_, axis)  jax.numpy.repeat(_, _, axis)
    jax.numpy.transpose(_, axes)  jax.numpy.swapaxes(_, axis1, axis2)
    jax.numpy.moveaxis(_, source, destination)  jax.numpy.{diag tril triu}(_, k)
    jax.numpy.linalg.norm(_, ord, axis)  jax.image.resize(_, shape)
    {jax.nn flax.linen flax.nnx}.one_hot(_, num_classes)
    {jax.nn flax.linen flax.nnx}.{softmax log_softmax}(_, axis)
    jax.lax.{cumsum argmax argmin stack}(_, axis)  jax.lax.{sort concatenate}(_, dimension)
    jax.lax.{squeeze expand_dims}(_, dimensions)  jax.lax.transpose(_, permutation)
    jax.lax.reshape(_, new_sizes)  jax.lax.split(_, sizes)  jax.lax.pad(_, _, padding_config)
    jax.lax.top_k(_, k)  jax.lax.iota(_, size)  jax.lax.scan(_, _, _, length)
    jax.lax.dynamic_slice(_, _, slice_sizes)  jax.lax.dynamic_slice_in_dim(_, _, slice_size)
    jax.lax.slice(_, start_indices, limit_indices)
    jax.lax.slice_in_dim(_, start_index, limit_index)  jax.random.split(_, num)
    jax.random.{normal uniform randint exponential gumbel laplace bits rademacher}(_, shape)
    jax.random.{bernoulli choice gamma poisson dirichlet}(_, _, shape)
    jax.random.{categorical truncated_normal beta multivariate_normal}(_, _, _, shape)
""")
SIZED_BY = parameters("""
    jax.numpy.unique(ar)  jax.numpy.{unique_all unique_counts unique_inverse unique_values}(x)
    jax.numpy.{nonzero flatnonzero argwhere}(a)  jax.numpy.{where compress extract}(condition)
    jax.numpy.{setdiff1d setxor1d union1d intersect1d}(ar1, ar2)  jax.numpy.bincount(x)
    jax.numpy.repeat(_, repeats)  jax.numpy.delete(_, obj)  jax.numpy.trim_zeros(filt)
    jax.ops.segment_{sum prod max min}(_, segment_ids)
""")
SIZE_OPTION = parameters("""
    jax.numpy.{unique unique_all unique_counts unique_inverse unique_values nonzero flatnonzero
        argwhere where compress extract setdiff1d setxor1d union1d intersect1d}(*, size)
    jax.numpy.bincount(*, length)  jax.numpy.repeat(*, total_repeat_length)
    jax.numpy.delete(_, _, _, assume_unique_indices)
    jax.ops.segment_{sum prod max min}(_, _, num_segments)
""")
DTYPE = parameters("""
    jax.numpy.{array asarray zeros ones empty zeros_like ones_like astype}(_, dtype)
    jax.numpy.{full full_like}(_, _, dtype)  jax.random.{normal uniform}(_, _, dtype)
    jax.lax.convert_element_type(_, new_dtype)
""")
AXIS_NAME = parameters("""
    jax.lax.{axis_index axis_size}(axis_name)
    jax.lax.{psum pmean pmax pmin all_gather all_to_all ppermute pshuffle pswapaxes psum_scatter
        pvary pcast}(_, axis_name)
""")
CALLS = parameters("""
    jax.lax.{scan map}(f)  jax.lax.associative_scan(fn)  jax.lax.fori_loop(_, _, body_fun)
    jax.lax.while_loop(cond_fun, body_fun)  jax.lax.cond(_, true_fun, false_fun)
    jax.lax.switch(_, branches)  jax.{jvp vjp linearize eval_shape}(fun)
    jax.tree.{map map_with_path}(f)  builtins.{map filter}(function)  functools.reduce(function)
""")
IS_LOOP = true_of("jax.lax.{scan map fori_loop while_loop}")
INITIAL_CARRY = parameters("""
    jax.lax.scan(_, init)  jax.lax.fori_loop(_, _, _, init_val)  jax.lax.while_loop(_, _, init_val)
""")
CARRY = Column[int | None](None, {0: "jax.lax.{scan while_loop}", 1: "jax.lax.fori_loop"})

TRANSFORMATION = Column(
    "",
    {
        **{
            kind: f"{{jax. flax.nnx. equinox.filter_}}{kind}"
            for kind in ("jit", "pmap", "vmap", "grad", "value_and_grad")
        },
        **{
            kind: f"jax.{kind}"
            for kind in ("jacfwd", "jacrev", "jacobian", "hessian", "custom_jvp", "custom_vjp")
        },
        "checkpoint": "jax.checkpoint flax.nnx.remat equinox.filter_checkpoint",
        "shard_map": "{jax flax.nnx}.shard_map",
        "scan": "flax.nnx.scan",
    },
)
Tracing = Literal["compile", "stage", "map", "differentiate"]
TRACING = Column[Tracing | None](
    None,
    {
        "compile": "{jax. flax.nnx. equinox.filter_}{jit pmap}",
        "stage": "jax.{checkpoint make_jaxpr} {flax.nnx haiku}.remat equinox.filter_checkpoint",
        "map": "{jax. flax.nnx. haiku. equinox.filter_}vmap {jax flax.nnx}.shard_map",
        "differentiate": "{jax. flax.nnx. haiku. equinox.filter_}{grad value_and_grad}"
        " jax.{jacfwd jacrev jacobian hessian}",
    },
)
