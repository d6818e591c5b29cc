"""Puts into the wheel what is not source: the library, the low-level layer and the compiled module.

Cargo builds the library, unless CUHANDLE_LIBRARY names one that was built from this checkout. CC is the C
compiler. If it and the library are for another platform, CUHANDLE_WHEEL_PLATFORM is that platform's tag, and
CUHANDLE_PYTHON_INCLUDE the folder of its Python.h. CUHANDLE_CRATE_LICENCES names a folder to ship as well.
"""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
PYTHON = f"cp{sysconfig.get_config_var('py_version_nodot')}"
# Such an interpreter has no stable ABI.
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
# That of 3.12 has vectorcall, which makes every call cheaper. Later ones add nothing that is needed.
STABLE_ABI = min(sys.version_info.minor, 12)


def build_library() -> Path:
    if prebuilt := os.environ.get("CUHANDLE_LIBRARY"):
        return Path(prebuilt).resolve(strict=True)
    command = ["cargo", "build", "--release", "--lib", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=REPOSITORY).splitlines())
    files = (Path(name) for message in messages for name in message.get("filenames", []))
    return next(file for file in files if file.name == "libcuhandle.so")


def build_module(scratch: Path) -> Path:
    source, module = scratch / "_compiled.c", scratch / "_compiled.so"
    cython = [sys.executable, "-m", "cython", "--module-name", "cuhandle._compiled", "--no-c-in-traceback"]
    subprocess.check_call([*cython, HERE / "compiled/_compiled.pyx", "-o", source])
    python = os.environ.get("CUHANDLE_PYTHON_INCLUDE") or sysconfig.get_path("include")
    folders = (HERE / "compiled", REPOSITORY / "include", python)
    options = ["-O2", "-shared", "-fPIC", "-fno-plt", "-fexceptions", "-s"]
    options += (f"-I{folder}" for folder in folders)
    options += [] if IS_FREE_THREADED else [f"-DPy_LIMITED_API=0x03{STABLE_ABI:02X}0000"]
    subprocess.check_call([*shlex.split(os.environ.get("CC", "cc")), *options, source, "-o", module])
    return module


class BuildHook(BuildHookInterface):  # type: ignore[type-arg]  # Its parameters vary with the release.
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("cuhandle cannot be installed in editable mode: install its wheel")
        self.scratch = tempfile.TemporaryDirectory()
        native = Path(self.scratch.name, "native.py")
        subprocess.check_call(
            [sys.executable, HERE / "generate_native.py", REPOSITORY / "include/cuhandle.json", native]
        )
        module = build_module(Path(self.scratch.name))

        included = {build_library(): "libcuhandle.so", native: native.name, module: module.name}
        included[REPOSITORY / "include/cuhandle.h"] = "_torch_allocator/cuhandle.h"
        included |= {licence: licence.name for licence in REPOSITORY.glob("LICENSE*")}
        if licences := os.environ.get("CUHANDLE_CRATE_LICENCES"):
            included[Path(licences).resolve(strict=True)] = "crate-licences"
        build_data["force_include"] |= {str(file): f"cuhandle/{name}" for file, name in included.items()}
        build_data["pure_python"] = False
        platform = os.environ.get("CUHANDLE_WHEEL_PLATFORM") or sysconfig.get_platform().replace("-", "_")
        interpreter = f"{PYTHON}-{PYTHON}t" if IS_FREE_THREADED else f"cp3{STABLE_ABI}-abi3"
        build_data["tag"] = f"{interpreter}-{platform}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
