from isomod import Finding, Fix, Verdict, Verification
from isomod.project.patch import unified_diff
from isomod.project.replacements import adding_up_to
from isomod.results import Change


def test_rewrites_that_meet_in_another_file_go_together(project):
    a, b, c = (Change(project / f"{name}.py", b"old\n", b"new\n") for name in "abc")
    helper = Change(project / "helper.py", None, b"shared\n")

    def fixed(*changes):
        fix = Fix(
            diff="".join(unified_diff(c.path, c.before, c.after).decode() for c in changes),
            explanation="",
            measure_next="",
            assumptions=(),
            verification=Verification(verdict=Verdict.IDENTICAL),
        )
        path = changes[0].path
        return Finding(rule="r", path=path, line=1, column=1, message="", source_line="", fix=fix)

    findings = adding_up_to([a, b, c, helper], [fixed(a, helper), fixed(c), fixed(b, helper)])
    assert [([r.path.stem for r in f.fix.replacements], f.fix.carries) for f in findings] == [
        (["a", "b", "helper"], 1),
        (["c"], 0),
        ([], 0),
    ]
