"""The project's tests that seem to reach a site. The run shows whether they do."""

import ast
import re
import shlex

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Class, refers_to
from isomod.analysis.model.syntax import Def
from isomod.results import Evidence
from isomod.verify.inputs.entries import Entry, definitions
from isomod.verify.trial import Trial

_MAX_FILES = 3
_MAX_TESTS_PER_FILE = 8


def trials_from_tests(entry: Entry) -> list[Trial]:
    home, root = entry.module, entry.module.codebase.root
    if not entry.dotted:
        return []
    entries = [entry, *entry.callers()]
    words = "|".join(re.escape(found.mention) for found in entries)
    modules = [
        module
        for module in home.codebase.modules_matching(rf"\b({words})\b")
        if module.is_test and not module.source.notebook
        if module.path.is_relative_to(root) and _uses(module, home)
    ]
    modules.sort(key=lambda module: home.path.stem not in module.path.stem)
    trials = []
    for module in modules:
        tests = [
            node
            for node in definitions(module)
            if isinstance(node, Def) and node.name.startswith("test")
        ]
        reaching = dict.fromkeys(
            test for found in entries for test in tests if found.is_reached_by(module, test)
        )
        file = module.path.relative_to(root).as_posix()
        if reaching:
            # By `-k`, since parameterised tests get their final names only when they are collected.
            names = " or ".join(test.name for test in list(reaching)[:_MAX_TESTS_PER_FILE])
            command = shlex.join(["pytest", "-q", file, "-k", names])
            trials.append(Trial(Evidence.COMMAND, f"`{command}`", command, root))
        if len(trials) == _MAX_FILES:
            break
    return trials


def _uses(test: Module, home: Module) -> bool:
    for node in [*test.nodes(ast.Name), *test.nodes(ast.Attribute)]:
        referent = refers_to(test, node)
        if referent is home or getattr(referent, "module", None) is home:
            return True
        if isinstance(referent, Class) and home.path.stem in referent.module.source.text:
            return True
    return False
