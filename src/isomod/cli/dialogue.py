"""Progress and questions during `fix`. Both go to stderr, which leaves stdout to the report."""

from typing import Self

from rich.console import Console
from rich.prompt import Prompt
from rich.text import Text

from isomod.report.terminal import print_finding
from isomod.report.text import printable
from isomod.results import Alert, Finding


class Dialogue:
    def __init__(self) -> None:
        self.console = Console(stderr=True)
        self._spinner = self.console.status("")
        self._standing_answer: bool | None = None
        self._alerts: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spinner.stop()

    def progress(self, message: str) -> None:
        if isinstance(message, Alert):
            if message not in self._alerts:
                self._alerts.add(message)
                self.console.print(Text(f"isomod: {printable(message)}", "red"), soft_wrap=True)
        elif self.console.is_terminal:
            self._spinner.update(Text(message))
            self._spinner.start()
        else:
            self.console.print(Text(f"isomod: {message}"), soft_wrap=True)

    def confirm(self, finding: Finding) -> bool:
        if self._standing_answer is not None:
            return self._standing_answer
        self._spinner.stop()
        print_finding(self.console, finding, with_diff=True)
        question = "Accept this rewrite? Yes, no, all the rest, or quit"
        try:
            answer = Prompt.ask(question, choices=["y", "n", "a", "q"], console=self.console)
        except EOFError:
            answer = "q"
        self._standing_answer = {"a": True, "q": False}.get(answer)
        return answer in ("y", "a")
