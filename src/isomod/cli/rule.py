"""`isomod rule`."""

import sys
from typing import Annotated

import typer


def rule(name: Annotated[str | None, typer.Argument(help="The rule to explain.")] = None) -> None:
    """List the rules, or explain one."""
    from rich.console import Console
    from rich.markdown import Markdown
    from rich.table import Table

    from isomod import api

    if name is None:
        table = Table("Rule", "Category", "Fixes", "Finds", box=None, pad_edge=False)
        for found in api.all_rules():
            table.add_row(found.name, found.category, found.fixes, found.summary)
        Console().print(table)
        return
    found = api.rule_named(name)
    page = f"# {found.name}\n\n{found.summary}\n\n{found.documentation}"
    if sys.stdout.isatty():
        Console().print(Markdown(page))
    else:
        print(page)
