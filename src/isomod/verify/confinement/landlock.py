"""The launcher for systems without user namespaces. It refuses writes, and needs no privilege."""

import contextlib
import os
import stat
import threading
from concurrent.futures import Future

from py_landlock import AccessFs, Landlock

from isomod.verify.confinement import kernel
from isomod.verify.confinement.plan import Plan, exit_status_of, launch

_READ = AccessFs.READ_FILE | AccessFs.READ_DIR | AccessFs.EXECUTE | AccessFs.IOCTL_DEV
_WRITE_FILE = AccessFs.WRITE_FILE | AccessFs.TRUNCATE
_WRITE_FOLDER = ~(AccessFs.MAKE_CHAR | AccessFs.MAKE_BLOCK)
_SHARE_MEMORY = _WRITE_FILE | AccessFs.MAKE_REG | AccessFs.REMOVE_FILE


def run(plan: Plan) -> int:
    # Imported here, since it raises where libseccomp is missing.
    from isomod.verify.confinement.listener import Listener
    from isomod.verify.confinement.read_log import ReadLog
    from isomod.verify.confinement.supervisor import Supervisor

    kernel.prctl(kernel.ADOPT_ORPHANS, 1)
    listener = Listener()
    supervisor, rules = Supervisor(plan, listener), _rules(plan)
    if plan.reads:
        ReadLog(listener, os.open(plan.reads, os.O_WRONLY)).begin()
    status: Future[int] = Future()

    # Both kinds of restriction hold for a thread and its children, which leaves the others free.
    def confined() -> None:
        try:
            kernel.keep_only_capabilities(kernel.HARMLESS_CAPABILITIES)
            rules.apply()
            listener.watch_this_thread()
            command = plan.start()
            status.set_result(exit_status_of(command.pid))
        except Exception as error:
            status.set_exception(error)

    with contextlib.closing(supervisor):
        threading.Thread(target=confined, daemon=True).start()
        return status.result()


def _rules(plan: Plan) -> Landlock:
    rules = Landlock(strict=False).allow_all_network().add_path_rule("/", access=_READ)
    for path in [*plan.own, *plan.granted]:
        rules.add_path_rule(path, access=_WRITE_FOLDER if os.path.isdir(path) else _WRITE_FILE)
    # CUDA does not start unless it can name its threads in /proc.
    rules.add_path_rule("/proc", access=_WRITE_FILE)
    for entry in os.scandir("/dev"):
        mode = entry.stat(follow_symlinks=False).st_mode
        if entry.name == "shm" and stat.S_ISDIR(mode):
            rules.add_path_rule(entry.path, access=_SHARE_MEMORY)
        elif stat.S_ISCHR(mode) or stat.S_ISDIR(mode):
            rules.add_path_rule(entry.path, access=_WRITE_FILE)
    return rules


if __name__ == "__main__":
    launch(run)
