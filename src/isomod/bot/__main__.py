"""`python -m isomod.bot COMMAND`, as action.yml calls it. Its inputs come as variables."""

import sys

from isomod.bot import publishing, reviewing
from isomod.bot.job import Job
from isomod.errors import IsomodError, unknown_name
from isomod.report.as_github import annotation

_COMMANDS = {
    "check": reviewing.check,
    "fix": reviewing.fix,
    "push": publishing.push,
    "pull-request": publishing.pull_request,
}


def main(command: str) -> int:
    try:
        if command not in _COMMANDS:
            raise IsomodError(unknown_name("command", command, _COMMANDS))
        return _COMMANDS[command](Job.current()) or 0
    except IsomodError as error:
        print(annotation("error", str(error), title="isomod"))
        return 2


if __name__ == "__main__":
    sys.exit(main(" ".join(sys.argv[1:])))
