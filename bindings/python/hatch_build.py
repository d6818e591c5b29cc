"""Puts into the wheel what is not source: the library, the low-level layer and the capsule helper.

Cargo builds the library, unless CUHANDLE_LIBRARY names one that was built from this checkout.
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


def build_library() -> Path:
    if prebuilt := os.environ.get("CUHANDLE_LIBRARY"):
        return Path(prebuilt).resolve(strict=True)
    command = ["cargo", "build", "--release", "--lib", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=REPOSITORY).splitlines())
    files = (Path(name) for message in messages for name in message.get("filenames", []))
    return next(file for file in files if file.name == "libcuhandle.so")


class BuildHook(BuildHookInterface):  # type: ignore[type-arg]  # Its parameters vary with the release.
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("cuhandle cannot be installed in editable mode: install its wheel")
        self.scratch = tempfile.TemporaryDirectory()
        native, capsule = Path(self.scratch.name, "native.py"), Path(self.scratch.name, "libcapsule.so")
        subprocess.check_call(
            [sys.executable, HERE / "generate_native.py", REPOSITORY / "include/cuhandle.json", native]
        )
        compiler = shlex.split(os.environ.get("CC", "cc"))
        subprocess.check_call([*compiler, "-O2", "-shared", "-fPIC", HERE / "capsule.c", "-o", capsule])

        included = {build_library(): "libcuhandle.so", native: native.name, capsule: capsule.name}
        included |= {licence: licence.name for licence in REPOSITORY.glob("LICENSE*")}
        build_data["force_include"] |= {str(file): f"cuhandle/{name}" for file, name in included.items()}
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
