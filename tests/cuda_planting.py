"""Hands the CUDA verifier rewrites that no codemod would make."""

import tempfile
from pathlib import Path

from isomod import Settings
from isomod.cuda_rewrites.reading.project import CppProject
from isomod.cuda_rewrites.rewrite import Canary, CppRewrite, Sign
from isomod.cuda_rewrites.verify.compiler import Compiler
from isomod.cuda_rewrites.verify.verifier import CppVerifier
from isomod.rewrite import Edit, Span


def plant(old, new, sign=Sign.VALUE, name="kernel.cu", probe=None):
    path = Path(name).resolve()
    text = path.read_text()
    assert text.count(old) == 1
    start, end = text.index(old), text.index(old) + len(old)
    return CppRewrite(
        path=path,
        edits=(Edit(Span(path, start, end), new),),
        canaries=(Canary(sign, ((start, end),)),),
        explanation="",
        probe=probe,
    )


def compiler_for(**settings):
    folder = Path(tempfile.mkdtemp(dir=Path.cwd().parent))
    return Compiler(Path.cwd(), Settings(**{"arch": ("sm_90",), **settings}), folder)


def verifier_for(*rewrites, progress=lambda _: None, **settings):
    compiler = compiler_for(**settings)
    project = CppProject(compiler.root, [rewrite.path for rewrite in rewrites], compiler.settings)
    return CppVerifier(
        project, rewrites, compiler, progress, [found.path.name for found in rewrites]
    )


def verify(*rewrites, **settings):
    return verifier_for(*rewrites, **settings).verify_each()
