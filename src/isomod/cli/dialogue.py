"""Progress and questions during `fix`. Both go to stderr, which leaves stdout to the report."""

import time
from typing import Self

from rich.console import Console
from rich.prompt import Prompt
from rich.text import Text

from isomod.project.units import clock
from isomod.report.terminal import print_finding
from isomod.report.text import printable
from isomod.results import Alert, Finding


class Dialogue:
    def __init__(self) -> None:
        self.console = Console(stderr=True)
        self._began = time.monotonic()
        self._doing = ""
        self._spinner = self.console.status(self)
        self._standing_answer: bool | None = None
        self._alerts: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spinner.stop()

    def __rich__(self) -> Text:
        """Asked at each turn of the spinner, so the clock runs on during a long step."""
        return Text(f"{clock(time.monotonic() - self._began)} {printable(self._doing)}")

    def progress(self, message: str) -> None:
        if isinstance(message, Alert):
            if message not in self._alerts:
                self._alerts.add(message)
                self.console.print(Text(f"isomod: {printable(message)}", "red"), soft_wrap=True)
            return
        self._doing = message
        if self.console.is_terminal:
            self._spinner.start()
        else:
            self.console.print(Text("isomod: ") + self.__rich__(), soft_wrap=True)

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
