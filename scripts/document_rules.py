"""Prints docs/rules.md from the matchers' docstrings."""

import isomod


def page() -> str:
    rules = isomod.all_rules()
    rows = [
        f"| [{r.name}](#{r.name}) | {r.category} | {r.severity} | {r.fixes} | {r.summary}"
        f"{'' if r.is_default else ' Off by default.'} |"
        for r in rules
    ]
    sections = [f"## {r.name}\n\n{r.summary}\n\n{r.documentation}\n" for r in rules]
    return "\n".join(
        [
            "<!-- Made by `make docs` from the docstrings of the matchers. -->",
            "# Rules\n",
            "| Rule | Category | Severity | Fixes | Finds |",
            "|---|---|---|---|---|",
            *rows,
            "",
            *sections,
        ]
    )


if __name__ == "__main__":
    print(page(), end="")
