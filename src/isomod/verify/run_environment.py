"""The interpreters and devices that a set of rewrites is run on."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from isomod.project.environment import parse_version
from isomod.rewrite import Rewrite
from isomod.verify.interpreter import Interpreter

_DEVICE_COUNT_FLAG = "--xla_force_host_platform_device_count"
_PARTITIONABLE = "JAX_THREEFRY_PARTITIONABLE"


@dataclass(frozen=True)
class RunEnvironment:
    before: Interpreter
    after: Interpreter
    has_virtual_devices: bool
    has_old_keys: bool = False

    @classmethod
    def choose(
        cls, rewrites: Sequence[Rewrite], python: Interpreter, old_python: Interpreter | None
    ) -> "RunEnvironment":
        is_migration = any(rewrite.needs_old_jax or rewrite.spans_devices for rewrite in rewrites)
        return cls(
            before=old_python if old_python and is_migration else python,
            after=python,
            has_virtual_devices=python.accelerators < 2
            and any(rewrite.spans_devices for rewrite in rewrites),
        )

    @property
    def crosses_versions(self) -> bool:
        return self.before is not self.after

    def notes(self, is_pattern: bool) -> list[str]:
        notes = ["the devices were virtual CPU devices"] if self.has_virtual_devices else []
        if self.crosses_versions and not is_pattern:
            notes.append(
                f"the original ran on JAX {self.before.jax_version}, "
                f"with {_PARTITIONABLE} the same on both sides"
            )
        return notes

    def variables(self, virtual_devices: int) -> dict[str, str]:
        variables = {}
        # Its default changed in JAX 0.5, and with it every random number.
        if self.has_old_keys:
            variables[_PARTITIONABLE] = "0"
        elif self.crosses_versions and parse_version(self.before.jax_version) < (0, 5, 0):
            variables[_PARTITIONABLE] = os.environ.get(_PARTITIONABLE, "0")
        if self.has_virtual_devices:
            variables["JAX_PLATFORMS"] = "cpu"
            flags = os.environ.get("XLA_FLAGS", "")
            if _DEVICE_COUNT_FLAG not in flags:
                variables["XLA_FLAGS"] = f"{flags} {_DEVICE_COUNT_FLAG}={virtual_devices}".strip()
        return variables
