"""Loads the build of cuda_core.cpp beside cuda.core's Python package and runs it: cuda_core.py LIBRARY."""

import ctypes
import importlib
import sys

CUDA_CORE_FUNCTIONS = [
    "get_primary_context",
    "create_stream_handle",
    "create_event_handle",
    "deviceptr_alloc_async",
    "set_deallocation_stream",
]


def cuda_core_functions() -> list[int]:
    """Return the addresses of the functions that cuda.core's handle layer exports to Cython."""
    device = importlib.import_module("cuda.core").Device()
    device.set_current()
    device.create_stream()  # fills the layer's driver table
    exports = importlib.import_module("cuda.core._rt").__pyx_capi__
    api = ctypes.pythonapi
    api.PyCapsule_GetName.restype = ctypes.c_char_p
    api.PyCapsule_GetPointer.restype = ctypes.c_void_p
    capsules = [ctypes.py_object(exports[name]) for name in CUDA_CORE_FUNCTIONS]
    return [api.PyCapsule_GetPointer(capsule, api.PyCapsule_GetName(capsule)) for capsule in capsules]


def main(library: str) -> None:
    """Run the benchmark, which prints its own results."""
    functions = cuda_core_functions()
    ctypes.CDLL(library).measure((ctypes.c_void_p * len(functions))(*functions))


if __name__ == "__main__":
    main(sys.argv[1])
