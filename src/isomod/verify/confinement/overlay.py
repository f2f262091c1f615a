"""The launcher that runs a command at the real paths, in namespaces where writes do not last."""

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import struct
from pathlib import Path

from isomod.verify.confinement import kernel
from isomod.verify.confinement.mirror import Mirror
from isomod.verify.confinement.plan import Plan, exit_status_of, is_within, launch

_OUTSIDE = "/.outside"
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
# Root owns these, and could change the machine through them.
_SETTINGS_IN_PROC = ("sys", "sysrq-trigger")


def run(plan: Plan) -> int:
    reads = os.open(plan.reads, os.O_WRONLY) if plan.reads else None
    _enter_namespaces(plan)
    if first := os.fork():
        return exit_status_of(first)
    # This is now the first process of its namespace, and all others end with it.
    kernel.prctl(kernel.SET_DEATH_SIGNAL, signal.SIGKILL)
    _enter_view(plan)
    kernel.keep_only_capabilities(kernel.HARMLESS_CAPABILITIES)
    if reads is not None:
        _list_reads(reads)
    command = plan.start()
    return exit_status_of(command.pid)


def _list_reads(file: int) -> None:
    """Without libseccomp, or inside another listener, the list stays empty and is not trusted."""
    with contextlib.suppress(RuntimeError, OSError):
        from isomod.verify.confinement.listener import Listener
        from isomod.verify.confinement.read_log import ReadLog

        listener = Listener()
        log = ReadLog(listener, file)
        listener.watch_this_thread()
        log.begin()


def _enter_namespaces(plan: Plan) -> None:
    wanted = kernel.NEW_MOUNTS | kernel.NEW_PROCESSES | kernel.NEW_IPC
    wanted |= 0 if plan.has_network else kernel.NEW_NETWORK
    user, group = os.geteuid(), os.getegid()
    try:
        # Root needs no user namespace, and would lose its way into other users' folders in one.
        kernel.unshare(wanted)
    except PermissionError:
        kernel.unshare(wanted | kernel.NEW_USERS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    kernel.mount(None, "/", kernel.RECURSIVE | kernel.SLAVE)
    if not plan.has_network:
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _enter_view(plan: Plan) -> None:
    named = [plan.environment.get(name, "/") for name in ("HOME", "TMPDIR", "XDG_CACHE_HOME")]
    mirror = Mirror(plan.layers, [plan.root, plan.folder, *map(os.path.realpath, named)])
    mirror.build()
    kernel.mount("proc", f"{mirror.view}/proc")
    for name in _SETTINGS_IN_PROC:
        if os.path.exists(path := f"{mirror.view}/proc/{name}"):
            kernel.bind(path, path, is_writable=False)
    os.mkdir(mirror.view + _OUTSIDE)
    kernel.pivot_root(mirror.view, mirror.view + _OUTSIDE)
    os.chdir("/")
    # Only now, when a link in the project can no longer lead to a real file.
    for path, replacement in plan.staged.items():
        _stage(Path(path), replacement)
    _open_paths(plan)
    kernel.detach(_OUTSIDE)
    os.rmdir(_OUTSIDE)


def _stage(path: Path, replacement: str | None) -> None:
    if os.path.ismount(path):
        kernel.detach(str(path))
    path.unlink(missing_ok=True)
    if replacement is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(_OUTSIDE + replacement, path)


def _open_paths(plan: Plan) -> None:
    # The project keeps its staged files, also where a folder around it is opened.
    project = os.open(plan.root, os.O_PATH)
    for path in sorted([*plan.granted, *plan.own], key=len):
        if not os.path.exists(path):
            os.makedirs(path)
        kernel.bind(_OUTSIDE + path, path, is_writable=True)
        if is_within(plan.root, path):
            kernel.bind(f"/proc/self/fd/{project}", plan.root, is_writable=True)
    os.close(project)


if __name__ == "__main__":
    launch(run)
