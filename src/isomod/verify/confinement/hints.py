"""Says which permission a run lacked, going by the error that ended it. Only ever advice."""

import re

from isomod.verify.process import Exit

_NO_NETWORK = re.compile(
    r"Network is unreachable|name resolution|Name or service not known|nodename nor servname"
    r"|Connection ?refused|Could not resolve host|dns error|Max retries exceeded",
    re.IGNORECASE,
)
_NO_WRITE = re.compile(
    r"Read-only file system|Permission denied|Operation not permitted"
    r"|Value too large for defined data type|Invalid cross-device link",
    re.IGNORECASE,
)


def permission_hint(exit: Exit, error: str) -> str:
    """Words to put after the error, if any."""
    if exit.lacked_network and _NO_NETWORK.search(error):
        return " (a run has no network without --allow-network)"
    if exit.was_confined and _NO_WRITE.search(error):
        return " (if that was a write, --allow-write PATH opens the path)"
    return ""
