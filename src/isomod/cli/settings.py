"""Turns a command's options into settings. A parameter that is named after a setting sets it."""

from pathlib import Path

import typer

from isomod.project.settings import Settings, load_settings

_COMMA_SEPARATED = frozenset({"select", "ignore", "exclude", "arch", "stub_imports"})


def settings_from(context: typer.Context, path: Path) -> Settings:
    """The settings of the project at `path`, with the options in the place of their keys."""
    return load_settings(path, **overrides_from(context))


def overrides_from(context: typer.Context) -> dict[str, object]:
    """The settings that the command line gives, as `load_settings` takes them."""
    given: dict[str, object] = {"cache": False} if context.params.get("no_cache") else {}
    for name in Settings.__struct_fields__:
        value = context.params.get(name)
        # By identity, since `--timeout 0` is given, and must be refused.
        if value is None or value is False or value in ((), []):
            continue
        if name in _COMMA_SEPARATED:
            value = [item.strip() for text in value for item in text.split(",") if item.strip()]
        given[name] = value
    return given
