import pytest
from support import write

from isomod import IsomodError, Settings, load_settings
from isomod.engine.rules import selected_rules


def test_flags_override_the_file(project):
    write('[tool.isomod]\nversion = 1\ntimeout = 5\npython = "env/bin/python"', "pyproject.toml")
    write("", "package/module.py")
    settings = load_settings("package/module.py", timeout=None, allow_slower=True)
    assert settings == Settings(timeout=5, python=f"{project}/env/bin/python", allow_slower=True)


def test_isomod_toml_comes_first():
    write("[tool.isomod]\ntimeout = 5", "pyproject.toml"), write("timeout = 7", "isomod.toml")
    assert load_settings().timeout == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("selct = []", "nearest valid name is `select`"),
        ("allow_slower = true", "nearest valid name is `allow-slower`"),
        ('select = "jit-in-loop"', "Expected `array"),
        ("timeout = -1", "timeout"),
        ('device = "gpus"', "nearest valid name is `gpu`"),
        ('target-jax = "latest"', "must be a version"),
        ('stub-imports = ["../up"]', "package"),
        ("version = 2", "upgrade isomod"),
        ("select = [", "cannot read the settings"),
    ],
)
def test_bad_settings_are_explained(text, message):
    write(text, "isomod.toml")
    with pytest.raises(IsomodError, match=message):
        load_settings()


def test_a_rule_selected_by_name_outranks_its_ignored_category():
    def names(**settings):
        return [rule.name for rule in selected_rules(Settings(**settings))]

    assert names(select=("jit-in-loop",), ignore=("compilation",)) == ["jit-in-loop"]
    assert "jit-in-loop" not in names(select=("compilation",), ignore=("jit-in-loop",))
