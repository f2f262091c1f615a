"""What a GPU does differently: kernels that vary from run to run, and TF32."""

from collections.abc import Mapping
from dataclasses import replace

from isomod.results import Verdict, Verification
from isomod.verify.runs import Run

# Not used at first, since it distorts timings: on an H200 a scan around a scatter took 19 times as
# long. Without it, atomic sums and the autotuner's choice of kernels vary between runs.
_DETERMINISTIC_FLAG = "--xla_gpu_deterministic_ops=true"
DETERMINISTIC_NOTE = (
    f"the GPU's results varied between runs, so both sides ran with {_DETERMINISTIC_FLAG}, "
    "which can change their speed"
)
# TF32 keeps 10 bits. A loop of products of a matrix and a vector moved by 2e-2 under vmap.
_TF32_ERRORS = (1e-5, 1e-1)
_TF32_HINT = (
    "TF32 can cause such an error, since a GPU uses it for some float32 matrix products and not "
    "for others; to rule it out, run your code and isomod with JAX_DEFAULT_MATMUL_PRECISION=highest"
)


def ran_on_gpu(run: Run) -> bool:
    return bool(run.messages.get("device", {}).get("platform") == "gpu")


def deterministic_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {"XLA_FLAGS": f"{environment.get('XLA_FLAGS', '')} {_DETERMINISTIC_FLAG}".strip()}


def with_tf32_hint(result: Verification, run: Run) -> Verification:
    least, most = _TF32_ERRORS
    if not ran_on_gpu(run) or not least < (result.largest_error or 0.0) < most:
        return result
    if result.verdict is Verdict.CLOSE:
        return replace(result, notes=(*result.notes, _TF32_HINT))
    return replace(result, reason=f"{result.reason}. {_TF32_HINT}")
