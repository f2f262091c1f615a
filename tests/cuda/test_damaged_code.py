import random
import re
import shutil
from pathlib import Path

import pytest
from support import write

import isomod
from isomod.cuda_rewrites.reading.project import CppProject

FIXTURES = Path(__file__).parents[1] / "fixtures"
RULES = [rule for rule in isomod.all_rules() if rule.category == "cuda-device"]


def damaged(code, chance):
    tokens = re.findall(r"\w+|\s+|.", code)
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(tokens))
        tokens[start : start + chance.randint(0, 4)] = chance.choices(
            tokens, k=chance.randint(0, 2)
        )
    return "".join(tokens)


def test_no_review_rule_crashes_on_code_that_is_half_edited():
    chance = random.Random(0)
    examples = [re.search(r"```cuda\n(.*?)```", r.documentation, re.DOTALL)[1] for r in RULES]
    examples += [p.read_text() for r in RULES for p in sorted((FIXTURES / r.name).glob("*.cu"))]
    for number in range(240):
        write(damaged(examples[number % len(examples)], chance), f"kernel_{number}.cu")
    report = isomod.check(["."], isomod.Settings(select=("cuda-device",)))
    assert not report.errors
    assert len({finding.rule for finding in report.findings}) > len(RULES) * 3 / 4


PIECES = [
    *("/*", "*/", "//", '"', "'", "\\", "\\\n", "\n", "\r\n", 'R"x(', ')x"', "1'000", " ", "é"),
    *(
        "\n#if A\n",
        "\n#if 0\n",
        "\n#else\n",
        "\n#elif (",
        "\n#endif\n",
        "\n#define F(x) ",
        "#",
        "##",
    ),
    *("__global__ void k(int* p) {", "}", "(", ")", "F(", "__align__(", "__syncthreads();"),
    *("__nv_bfloat16 v;", "__float_as_uint(", "\n#include <mscclpp/gpu_data_types.hpp>\n"),
]


def test_preprocessing_any_text_keeps_every_offset_and_crashes_no_rule():
    chance = random.Random(0)
    shutil.copytree(Path(__file__).with_name("include"), "include")
    paths = [Path(f"soup_{number}.cu").resolve() for number in range(300)]
    for path in paths:
        path.write_bytes("".join(chance.choices(PIECES, k=chance.randint(1, 40))).encode())
    project = CppProject(Path.cwd(), paths, isomod.Settings())
    for file in map(project.file, paths):
        for unit in file.units:
            kept = zip(unit.code, file.source.text, strict=True)
            assert all(new == old or new.isspace() for new, old in kept)
            assert unit.root.end_byte <= len(file.source.text)
    report = isomod.check()
    assert not report.errors
    assert any(found.rule == "cuda-raw-type" for found in report.findings)


@pytest.mark.parametrize("hidden", ["/* {} */", "// a \\\n{}", '"\\"{}"', 'R"x()" {})x"'])
def test_code_in_a_comment_or_string_is_no_code(hidden):
    path = write(f"auto a = {hidden.format('__nv_bfloat16')}\n; int b;", "kernel.cu").resolve()
    code = CppProject(Path.cwd(), [path], isomod.Settings()).file(path).code
    assert "__nv_bfloat16" not in code
    assert "int b;" in code
