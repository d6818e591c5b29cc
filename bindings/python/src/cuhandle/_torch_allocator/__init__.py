"""Builds the C++ class in this folder against the user's PyTorch, once, and loads it."""

from __future__ import annotations

import ctypes
import hashlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent


class BuildError(Exception):
    """Says what is missing."""


def load(torch: Any) -> ctypes.CDLL:
    root = Path(torch.__file__).parent
    sources = b"".join(path.read_bytes() for path in sorted(_HERE.glob("*.[ch]*")))
    key = hashlib.sha256(f"{root} {torch.__version__} {torch.version.git_version}".encode() + sources)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cuhandle")
    library = cache / f"torch-{key.hexdigest()[:16]}.so"
    try:
        if not library.exists():
            cache.mkdir(parents=True, exist_ok=True)
            # Processes that start together may each build it, and none must see half a file.
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                build(root, torch.compiled_with_cxx11_abi(), Path(scratch, library.name)).replace(library)
        return ctypes.CDLL(str(library))
    except OSError as error:
        raise BuildError(
            f"its C++ part needs a compiler (CXX) and a cache (XDG_CACHE_HOME): {error}"
        ) from None


def build(torch_root: Path, cxx11_abi: bool, library: Path) -> Path:
    headers = next((each for each in _cuda_headers(torch_root) if (each / "crt").is_dir()), None)
    if headers is None:
        raise BuildError("its C++ part needs the CUDA runtime's headers: set CUDA_HOME")
    command: list[Any] = [
        *shlex.split(os.environ.get("CXX", "c++")),
        *("-std=c++20", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"),
        *(
            f"-D_GLIBCXX_USE_CXX11_ABI={int(cxx11_abi)}",
            "-isystem",
            torch_root / "include",
            "-isystem",
            headers,
        ),
        *(_HERE / "allocator.cpp", "-o", library, "-L", torch_root / "lib", "-lc10", "-lc10_cuda", "-ldl"),
    ]
    built = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if built.returncode:
        raise BuildError(f"its C++ part does not compile against this PyTorch:\n{built.stderr[-2000:]}")
    return library


def _cuda_headers(torch_root: Path) -> Iterator[Path]:
    yield Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "include")
    # Triton comes with PyTorch, and has a copy.
    yield torch_root.with_name("triton") / "backends/nvidia/include"
