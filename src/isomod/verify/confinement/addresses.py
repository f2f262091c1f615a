"""Which socket addresses belong to a run that shares the machine's network."""

import contextlib
import errno
import ipaddress
import os
import socket
import struct
from collections.abc import Iterator, Sequence

import psutil

from isomod.verify.confinement.plan import is_within


def refusal_to_reach(address: bytes, folder: str, writable: Sequence[str]) -> int:
    """The error that a network of the run's own would give for a `sockaddr`, or 0 for none."""
    (family,) = struct.unpack_from("H", address)
    if family in (socket.AF_UNSPEC, socket.AF_NETLINK):
        return 0
    if family == socket.AF_UNIX:
        if address[2:3] == b"\0":
            is_own = os.fsdecode(address[2:].replace(b"\0", b"@")) in _bound("unix")
        else:
            name = os.fsdecode(address[2:].partition(b"\0")[0])
            path = os.path.realpath(os.path.join(folder, name))
            is_own = any(is_within(path, own) for own in writable) or not os.path.exists(path)
        return 0 if is_own else errno.ECONNREFUSED
    if family not in (socket.AF_INET, socket.AF_INET6):
        return errno.ENETUNREACH
    (port,) = struct.unpack_from("!H", address, 2)
    host = ipaddress.ip_address(address[4:8] if family == socket.AF_INET else address[8:24])
    host = getattr(host, "ipv4_mapped", None) or host
    if not host.is_loopback and not host.is_unspecified:
        return errno.ENETUNREACH
    # Port 0 reaches nothing. Resolvers connect to it to learn their own address.
    return 0 if not port or port in _bound("inet") else errno.ECONNREFUSED


def _bound(kind: str) -> Iterator[object]:
    """The ports or names at which the run's own processes wait."""
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            for found in process.net_connections(kind):
                if not found.raddr:
                    yield getattr(found.laddr, "port", found.laddr)
