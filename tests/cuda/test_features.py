"""Holds the table of instructions against the compiler."""

import shutil
import subprocess
from pathlib import Path

import pytest
from cuda_support import cuda_findings

from isomod.cuda_rewrites.analysis.device.features import INSTRUCTIONS

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not on PATH")

# For a target that lacks them and one that has them. `r`, `d`, `h` and `p` are registers.
EXAMPLES = {
    ("sm_90a", "sm_100a"): ["tcgen05.fence::before_thread_sync;"],
    ("sm_120a", "sm_103a"): ["tcgen05.fence::after_thread_sync;"],
    ("sm_90", "sm_100"): [
        "add.rn.f32x2 d, d, d;",
        "st.bulk.weak.shared::cta [r], 64, 0;",
    ],
    ("sm_100a", "sm_90a"): ["wgmma.fence.sync.aligned;"],
    ("sm_90", "sm_90a"): [
        "wgmma.commit_group.sync.aligned;",
        "setmaxnreg.dec.sync.aligned.u32 40;",
    ],
    ("sm_89", "sm_90"): [
        "multimem.st.relaxed.sys.global.b32 [d], r;",
        "cp.async.bulk.commit_group;",
        "mbarrier.try_wait.parity.shared.b64 p, [r], r;",
        "mbarrier.arrive.expect_tx.shared.b64 d, [r], r;",
        "elect.sync r|p, -1;",
        "barrier.cluster.arrive;",
        "fence.acq_rel.cluster;",
        "fence.proxy.async;",
        "mapa.shared::cluster.u32 r, r, r;",
        "getctarank.u64 r, d;",
        "griddepcontrol.wait;",
        "stmatrix.sync.aligned.m8n8.x1.shared.b16 [r], {r};",
        "add.rn.bf16x2 r, r, r;",
        "red.global.add.noftz.bf16x2 [d], r;",
        "red.global.add.v2.f32 [d], {r, r};",
        "mov.u32 r, %cluster_ctarank;",
    ],
    ("sm_86", "sm_89"): ["cvt.rn.satfinite.e4m3x2.f32 h, r, r;"],
    ("sm_75", "sm_80"): [
        "cp.async.wait_all;",
        "mbarrier.init.shared.b64 [r], r;",
        "redux.sync.add.u32 r, r, -1;",
        "createpolicy.fractional.L2::evict_last.b64 d, 1.0;",
        "cvt.rn.bf16.f32 h, r;",
        "cvt.rna.tf32.f32 r, r;",
        "fma.rn.bf16x2 r, r, r, r;",
        "cvt.rn.f16x2.f32 r, r, r;",
        "ld.global.L2::256B.b32 r, [d];",
        "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {r, r}, {r, r, r, r}, {r, r}, {r, r};",
    ],
    ("sm_70", "sm_75"): [
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r}, [r];",
        "movmatrix.sync.aligned.m8n8.trans.b16 r, r;",
        "tanh.approx.f32 r, r;",
    ],
}
INTRINSICS = {
    "sm_80": "__reduce_add_sync(~0u, 1u);",
    "sm_90": "__cluster_barrier_arrive();",
    "sm_100": "__fadd2_rn(float2{}, float2{});",
}


def assembles(instructions, target):
    Path("one.ptx").write_text(
        f".version 8.8\n.target {target}\n.address_size 64\n.entry run() {{\n"
        ".reg .b32 r; .reg .b64 d; .reg .b16 h; .reg .pred p;\n" + "\n".join(instructions) + "\n}\n"
    )
    # The assembler holds the text to its `.target`, even one that it no longer builds for.
    machine = "sm_75" if target == "sm_70" else target
    command = ["nvcc", "-cubin", f"-arch={machine}", "one.ptx"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def reported_lines(statements, target):
    code = "\n".join(["__global__ void run() {", *statements, "}"])
    return sorted(
        f.line - 2 for f in cuda_findings(code, "cuda-missing-arch-guard", arch=(target,))
    )


@pytest.mark.parametrize(("without", "with_it"), EXAMPLES)
def test_the_rule_and_the_assembler_agree(without, with_it):
    instructions = EXAMPLES[without, with_it]
    statements = [f'asm volatile("{one.replace("%", "%%")}");' for one in instructions]
    accepted = assembles(instructions, with_it)
    assert accepted.returncode == 0, accepted.stderr
    assert reported_lines(statements, with_it) == []

    errors = assembles(instructions, without).stderr
    assert all(f"line {6 + n}; error" in errors for n in range(len(instructions))), errors
    assert reported_lines(statements, without) == list(range(len(instructions)))


def test_each_row_of_the_table_has_an_example():
    assert {row.oldest for row in INSTRUCTIONS} <= {with_it for _, with_it in EXAMPLES}


@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_90", "sm_100"])
def test_the_rule_and_the_compiler_agree_on_intrinsics(target):
    statements = list(INTRINSICS.values())
    reported = reported_lines(statements, target)
    command = ["nvcc", "-cubin", f"-arch={target}", "kernel.cu"]
    compiled = subprocess.run(command, capture_output=True, text=True, check=False)
    rejected = [
        n for n in range(len(statements)) if f"kernel.cu({n + 2}): error" in compiled.stderr
    ]
    assert reported == rejected
    assert bool(compiled.returncode) == bool(reported)
