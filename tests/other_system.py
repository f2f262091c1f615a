"""`other_system.py MECHANISM USER ARGUMENTS...` runs Python as if on a system with less to offer.

Calls are really denied, as a container's seccomp profile denies them.
"""

import errno
import os
import sys
from pathlib import Path

import pyseccomp

from isomod.verify.confinement import kernel

LANDLOCK_CREATE_RULESET = 444
DENIED = {"overlay": [], "landlock": ["unshare"], "none": ["unshare", LANDLOCK_CREATE_RULESET]}


def become(identity):
    """In a user namespace, where the test's own files belong to that user."""
    user, group = os.geteuid(), os.getegid()
    if (identity == 0) != (user == 0):
        kernel.unshare(kernel.NEW_USERS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{identity} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{identity} {group} 1")


if __name__ == "__main__":
    _, mechanism, name, *arguments = sys.argv
    become({"root": 0, "ordinary": 1000, "same": os.geteuid()}[name])
    profile = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for call in DENIED[mechanism]:
        profile.add_rule(pyseccomp.ERRNO(errno.EPERM), call)
    profile.load()
    os.execv(sys.executable, [sys.executable, *arguments])
