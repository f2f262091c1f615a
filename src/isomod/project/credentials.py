"""Tells which environment variables look like credentials, by name or by value."""

import os
import re
from collections.abc import Collection

_NAME = re.compile(
    # These may end a longer word, as in PGPASSWORD, but not start one, as in TOKENIZERS.
    r"(TOKEN|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|ASKPASS|(API|ACCESS|SECRET|PRIVATE)KEY)S?(?![A-Z])"
    r"|(^|_)(KEY|AUTH|AUTHORIZATION|PAT|PASS|CREDS|JWT|COOKIE|DSN|WEBHOOK|CONNECTION_STRING)S?(_|$)"
    r"|_PWD$"
    # These can hold a header with a token, and git fails if only some of them are there.
    r"|^GIT_CONFIG_(COUNT|PARAMETERS|VALUE_\d+)$",
    re.IGNORECASE,
)
_VALUE = re.compile(
    r"https?://[^/\s]+@|://[^/\s:]*:[^/\s]+@"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY|(?i:\bauthorization\s*[:=])"
    r"|\b(gh[pousr]_|github_pat_|glpat-|hf_)[A-Za-z0-9]{20}"
)


def variables_without_credentials(passed: Collection[str]) -> dict[str, str]:
    """The environment for a child process. Those in `passed` stay, whatever they look like."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in passed or not (_NAME.search(name) or _VALUE.search(value))
    }
