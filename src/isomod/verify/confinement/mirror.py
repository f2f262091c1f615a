"""Builds a copy-on-write view of the whole file system, out of overlays.

One overlay on `/` would be simpler, but the kernel refuses an ordinary user an overlay of a folder
that has a mount below it. Such folders are rebuilt by hand, and each folder in them gets its own.
"""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Sequence

from isomod.verify.confinement import kernel
from isomod.verify.confinement.plan import is_within

# In `layers`: the rebuilt folders, and what was written to each overlay. Both have real paths.
VIEW, WRITTEN = "view", "written"

_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
_LARGEST_COPIED_FILE = 100_000


class Mirror:
    """`homes` are the folders in which a run is likely to write, the project's first."""

    def __init__(self, layers: str, homes: Sequence[str]) -> None:
        self.view = f"{layers}/{VIEW}"
        self._layers, self._homes = layers, homes
        self._overlays = 0
        with open("/proc/self/mountinfo", errors="surrogateescape") as table:
            self._mounts = {_unescaped(line.split(" ")[4]) for line in table}

    def build(self) -> None:
        os.mkdir(self.view)
        kernel.bind(self.view, self.view, is_writable=True)
        self._rebuild("")
        self._add_devices()

    def _rebuild(self, folder: str) -> None:
        for entry in list(os.scandir(folder or "/")):
            real = f"{folder}/{entry.name}"
            # Left out: sockets, which lead to services, and what has gone or cannot be looked at.
            with contextlib.suppress(FileNotFoundError, PermissionError, ConnectionError):
                if entry.is_symlink():
                    os.symlink(os.readlink(real), self.view + real)
                elif entry.is_dir():
                    self._add_folder(real)
                elif entry.is_file():
                    self._add_file(real, entry.stat().st_size)

    def _add_file(self, real: str, size: int) -> None:
        if size <= _LARGEST_COPIED_FILE:
            shutil.copy2(real, self.view + real)
        else:
            os.mknod(self.view + real)
            self._show_read_only(real)

    def _add_folder(self, real: str) -> None:
        os.mkdir(self.view + real)
        has_mounts = any(mount.startswith(f"{real}/") for mount in self._mounts)
        if real in _KERNEL_FOLDERS or (has_mounts and not os.access(real, os.R_OK)):
            self._show_read_only(real)
        elif has_mounts:
            self._rebuild(real)
        else:
            try:
                self._overlay(real, self._layers)
            except OSError as error:
                if is_within(self._homes[0], real):
                    raise OSError(f"no overlay can be put on {real} ({error.strerror})") from error
                self._show_read_only(real)

    def _show_read_only(self, real: str) -> None:
        try:
            kernel.bind(real, self.view + real, is_writable=False)
        except OSError as error:
            # Not one of the errors that are passed over, since the mount may now be writable.
            raise RuntimeError(f"{real} cannot be made read-only ({error.strerror})") from error

    def _overlay(self, real: str, layers: str) -> None:
        self._overlays += 1
        upper, work = f"{layers}/{WRITTEN}{real}", f"{layers}/work-{self._overlays}"
        os.makedirs(upper)
        os.mkdir(work)
        os.chmod(upper, stat.S_IMODE(os.stat(real).st_mode) | stat.S_IRWXU)
        for folder in self._foreign_folders(real):
            os.makedirs(f"{layers}/{WRITTEN}{folder}", exist_ok=True)
        # By descriptor, since a comma or a colon in a name would split the options.
        handles = [os.open(path, os.O_PATH) for path in (real, upper, work)]
        try:
            paths = "lowerdir={0}{1},upperdir={0}{2},workdir={0}{3}".format(
                "/proc/self/fd/", *handles
            )
            # Without `volatile`, the end of each run would wait for the whole disk to sync.
            kernel.mount("overlay", self.view + real, options=f"{paths},userxattr,volatile")
        finally:
            for handle in handles:
                os.close(handle)

    def _foreign_folders(self, top: str) -> list[str]:
        """In a user namespace, the kernel cannot copy up a folder of another owner or group.

        Making it beforehand spares that, for a home below root's `/data`, or a group's project.
        """
        homes = [home for home in self._homes if is_within(home, top) and os.path.isdir(home)]
        found = [home for home in homes if any(map(_is_foreign, _ancestry(home, top)))]
        project = self._homes[0]
        if is_within(project, top) or is_within(top, project):
            is_temporary = os.stat(project).st_mode & stat.S_ISVTX
            if _is_foreign(project) and os.access(project, os.W_OK) and not is_temporary:
                found += [folder for folder, _, _ in os.walk(max(project, top, key=len))]
        return found

    def _add_devices(self) -> None:
        """Accelerators stay, disks go, and shared memory is the run's own."""
        for entry in os.scandir("/dev"):
            if stat.S_ISBLK(entry.stat(follow_symlinks=False).st_mode):
                kernel.bind("/dev/null", self.view + entry.path, is_writable=False)
        if os.path.isdir("/dev/shm") and not os.path.islink("/dev/shm"):
            # In memory, as the programs that share buffers through it expect.
            os.mkdir(memory := f"{self._layers}/memory")
            kernel.mount("tmpfs", memory)
            try:
                self._overlay("/dev/shm", memory)
            except OSError:
                kernel.mount("tmpfs", f"{self.view}/dev/shm")


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), field)


def _ancestry(path: str, top: str) -> list[str]:
    return [] if path == top else [path, *_ancestry(os.path.dirname(path), top)]


def _is_foreign(path: str) -> bool:
    found = os.stat(path)
    return (found.st_uid, found.st_gid) != (os.geteuid(), os.getegid())
