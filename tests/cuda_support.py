"""What the CUDA tests share."""

from support import write

import isomod


def cuda_findings(code, rule, name="kernel.cu", **settings):
    write(code, name)
    report = isomod.check([name], isomod.Settings(select=(rule,), **settings))
    assert not report.errors
    return report.findings
