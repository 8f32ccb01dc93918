"""A launch in the form that the driver takes."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ptxgen.backend import Argument, Array, Buffer, Dim3, Launch, dim3
from ptxgen.cuda.driver import api, call
from ptxgen.errors import LaunchError


def configuration(
    grid: int | Dim3,
    block: int | Dim3,
    cluster: int | Dim3 | None,
    shared_bytes: int,
    cooperative: bool,
) -> Any:
    """A `CUlaunchConfig` that lacks only its stream."""
    driver = api()
    attributes = []
    if cluster is not None:
        attribute = driver.CUlaunchAttribute()
        attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        size = attribute.value.clusterDim
        size.x, size.y, size.z = dim3(cluster)
        attributes.append(attribute)
    if cooperative:
        attribute = driver.CUlaunchAttribute()
        attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        attribute.value.cooperative = 1
        attributes.append(attribute)
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = dim3(grid)
    config.blockDimX, config.blockDimY, config.blockDimZ = dim3(block)
    config.sharedMemBytes = shared_bytes
    config.attrs = attributes
    config.numAttrs = len(attributes)
    return config


class Prepared:
    """Calling it enqueues the launch, and does not wait."""

    def __init__(self, launch: Launch, function: Any, stream: Any) -> None:
        self.function = function
        self.config = configuration(
            launch.grid, launch.block, launch.cluster, launch.shared_bytes, launch.cooperative
        )
        self.config.hStream = stream
        self._values = [_value(argument) for argument in launch.arguments]
        self._pointers = np.array([value.ctypes.data for value in self._values], np.uint64)
        self._address = self._pointers.ctypes.data if self._values else 0

    def __call__(self) -> None:
        call("cuLaunchKernelEx", self.config, self.function, self._address, 0)

    def check_arguments(self, entry: str) -> None:
        """The driver reads as many bytes as the kernel declares, whatever it was given."""
        expected: list[int] = []
        while not (answer := api().cuFuncGetParamInfo(self.function, len(expected)))[0]:
            expected.append(answer[2])
        given = [value.nbytes for value in self._values]
        if given != expected:
            raise LaunchError(f"`{entry}` takes parameters of {expected} bytes, but was given {given}")


class Relaunch(Prepared):
    """A launch whose buffers can be swapped cheaply: assign `addresses[:]`, and call `enqueue`.

    There is an address for each of `operands`, which is ignored where that is no buffer.
    """

    def __init__(self, launch: Launch, function: Any, stream: int, operands: Sequence[Argument]) -> None:
        super().__init__(launch, function, api().CUstream(stream))
        self.check_arguments(launch.entry)
        self.addresses: Any = (ctypes.c_uint64 * len(operands))()
        for slot, operand in enumerate(operands):
            if isinstance(operand, Buffer):
                uses = [i for i, argument in enumerate(launch.arguments) if argument is operand]
                self._pointers[uses] = ctypes.addressof(self.addresses) + 8 * slot
        self.enqueue = functools.partial(api().cuLaunchKernelEx, self.config, function, self._address, 0)


def _value(argument: Argument) -> Array:
    return np.array(np.uint64(argument.address) if isinstance(argument, Buffer) else argument)
