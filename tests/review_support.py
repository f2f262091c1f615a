"""What the tests of the review rules share."""

import pytest
from cuda_support import cuda_findings


def cases(**named):
    return pytest.mark.parametrize("code", named.values(), ids=named)


def assert_marked_lines_are_reported(code, rule, **settings):
    """A line that ends in `// here` must have a finding, and no other line may."""
    marked = [n for n, line in enumerate(code.split("\n"), 1) if line.endswith("// here")]
    findings = cuda_findings(code, rule, **settings)
    sources = [code.split("\n")[n - 1].strip() for n in marked]
    findings = sorted(findings, key=lambda finding: finding.line)
    assert [finding.source_line.strip() for finding in findings] == sources
    assert all(finding.trigger and finding.advice for finding in findings)
    return findings


def kernel(body, parameters="float* data, int n", before="", after=""):
    return f"{before}\n__global__ void run({parameters}) {{\n{body}\n}}\n{after}\n"
