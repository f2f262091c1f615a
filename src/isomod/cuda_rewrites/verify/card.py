"""The NVIDIA GPU that CUDA programs would use, as its driver describes it."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass

from isomod.cuda_rewrites.verify.jobs import arch_number
from isomod.cuda_rewrites.verify.toolchain import answer_of

# In a child, since a broken driver can hang or crash its caller. 75 and 76 are the attributes
# CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.
_ASK_THE_DRIVER = """
from ctypes import CDLL, byref, c_int, create_string_buffer
cuda, name = CDLL("libcuda.so.1"), create_string_buffer(256)
device, major, minor = c_int(), c_int(), c_int()
failed = (
    cuda.cuInit(0)
    or cuda.cuDeviceGet(byref(device), 0)
    or cuda.cuDeviceGetName(name, len(name), device)
    or cuda.cuDeviceGetAttribute(byref(major), 75, device)
    or cuda.cuDeviceGetAttribute(byref(minor), 76, device)
)
if not failed:
    print(10 * major.value + minor.value, name.value.decode())
"""


@dataclass(frozen=True)
class Card:
    capability: int
    name: str

    def code_for(self, arch: str) -> str | None:
        """What to compile `arch`'s `#if` arms to, so that they run here. None if they cannot."""
        if arch_number(arch) == self.capability:
            return arch
        is_portable = arch[-1].isdigit() and arch_number(arch) < self.capability
        return f"sm_{self.capability}" if is_portable else None


def find_card(environment: Mapping[str, str]) -> Card | None:
    answer = answer_of([sys.executable, "-I", "-c", _ASK_THE_DRIVER], environment)
    capability, _, name = answer.strip().partition(" ")
    return Card(int(capability), name) if name else None
