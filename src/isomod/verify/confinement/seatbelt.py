"""The launcher for macOS, which refuses writes through `sandbox-exec`."""

import shlex

from isomod.verify.confinement.plan import Plan, exit_status_of, launch

_WRITES = """
(version 1)
(allow default)
(deny file-write*)
(allow file-write-data (require-all (subpath "/dev") (vnode-type CHARACTER-DEVICE)))
(allow file-write-data (subpath "/dev/fd"))
"""
_NO_NETWORK = """
(deny network-outbound)
(allow network-outbound (remote ip "localhost:*"))
"""


def arguments(plan: Plan) -> list[str]:
    # As parameters, so that no path is read as part of the profile.
    paths = {f"P{number}": path for number, path in enumerate([*plan.own, *plan.granted])}
    profile = _WRITES + ("" if plan.has_network else _NO_NETWORK)
    for name in paths:
        profile += f'(allow file-write* network-outbound (subpath (param "{name}")))\n'
    parameters = [word for name, path in paths.items() for word in ("-D", f"{name}={path}")]
    return ["/usr/bin/sandbox-exec", *parameters, "-p", profile, "/bin/sh", "-c", plan.command]


def run(plan: Plan) -> int:
    command = plan._replace(command=f"exec {shlex.join(arguments(plan))}").start()
    return exit_status_of(command.pid)


if __name__ == "__main__":
    launch(run)
