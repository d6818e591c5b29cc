"""Compiles the C, C++ and Rust samples of Markdown pages, and runs those with a main on the simulator.

Usage: samples.py PAGE...           CUDA_INCLUDE_DIR names a folder with cuda.h.
       samples.py --cuda PAGE...    Compiles the CUDA C++ samples instead, with the nvcc on the PATH.
                                    RMM_INCLUDE_DIRS lists RMM's folders of headers, with colons between.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
BUILT = PROJECT / "target/release"
FENCE = re.compile(r"^ *```(\w*).*\n((?s:.*?))^ *```", re.MULTILINE)
COMPILERS = {"c": ["cc", "-std=c99"], "cpp": ["c++", "-std=c++17"]}
SECONDS_BEFORE_A_HANG = 120


@dataclass
class Sample:
    place: str
    language: str
    code: str

    @property
    def is_program(self) -> bool:
        # The CUDA runtime cannot start on the simulator.
        return self.language != "cuda" and re.search(r"\b(int|fn) main\(", self.code) is not None


def samples_in(page: Path, languages: tuple[str, ...]) -> Iterator[Sample]:
    text = page.read_text()
    for fence in FENCE.finditer(text):
        if fence[1] in languages:
            line = text.count("\n", 0, fence.start()) + 1
            yield Sample(f"{page}:{line}", fence[1], textwrap.dedent(fence[2]))


def rust_link_flags() -> list[str]:
    """What Cargo would pass for a crate that depends on ours."""
    command = ["cargo", "build", "--release", "--workspace", "--quiet", "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(command, cwd=PROJECT).splitlines())
    folders = [f"-L{folder}" for message in messages for folder in message.get("linked_paths", [])]
    return [f"--extern=cuhandle={BUILT}/libcuhandle.rlib", f"-Ldependency={BUILT}/deps", *folders]


def nvcc_command(output: Path) -> list[str]:
    folders = [PROJECT / "include", *os.environ["RMM_INCLUDE_DIRS"].split(":")]
    command = ["nvcc", "-std=c++20", "-arch=compute_90", "--Werror=all-warnings", "-Xcompiler=-Wall,-Wextra"]
    return [*command, *(f"-I{folder}" for folder in folders), "-x", "cu", "-c", "-", "-o", str(output)]


def compile_command(sample: Sample, program: Path) -> list[str]:
    """It reads the sample from its input."""
    if sample.language == "cuda":
        return nvcc_command(program)
    if sample.language == "rust":
        kind = ["--crate-type=bin"] if sample.is_program else ["--crate-type=lib", "-Adead_code"]
        return ["rustc", "--edition=2024", "-Dwarnings", *kind, "-", "-o", str(program), *rust_link_flags()]
    command = [*COMPILERS[sample.language], "-Wall", "-Wextra", "-Werror", "-pedantic", "-pthread"]
    command += [f"-I{PROJECT / folder}" for folder in ("include", "sim/include", "c_examples")]
    command += ["-isystem", os.environ["CUDA_INCLUDE_DIR"], "-x", sample.language.replace("cpp", "c++"), "-"]
    if not sample.is_program:
        return [*command, "-fsyntax-only"]
    return [*command, "-o", str(program), f"-L{BUILT}", "-lcuhandle", "-lcuhandle_sim", "-ldl"]


def failure_of(sample: Sample, folder: Path) -> str | None:
    program = folder / "sample"
    environment = os.environ | {
        "LD_LIBRARY_PATH": f"{folder}:{BUILT}",
        "CUHANDLE_DRIVER": f"{BUILT}/libcuhandle_sim.so",
        "CUHSIM_ON_VIOLATION": "abort",
    }
    try:
        subprocess.run(compile_command(sample, program), input=sample.code, text=True, check=True)
    except subprocess.CalledProcessError:
        return "does not compile"
    try:
        if sample.is_program:
            subprocess.run(program, cwd=folder, env=environment, timeout=SECONDS_BEFORE_A_HANG, check=True)
    except subprocess.SubprocessError as error:
        return f"fails: {error}"
    return None


def main() -> None:
    languages = ("cuda",) if "--cuda" in sys.argv else ("c", "cpp", "rust")
    pages = [Path(argument) for argument in sys.argv[1:] if argument != "--cuda"]
    samples = [sample for page in pages for sample in samples_in(page, languages)]
    failures = [] if samples else ["there are no samples"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "libcuhandle.so.0").symlink_to(BUILT / "libcuhandle.so")
        for sample in samples:
            print(f"-- {sample.place}", flush=True)
            if failure := failure_of(sample, Path(folder)):
                failures.append(f"{sample.place}: the sample {failure}")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
