"""Builds the contenders' programs."""

import importlib.util
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMPILE = ["g++", "-std=c++20", "-O2", "-pthread", f"-I{HERE}"]


@dataclass
class Program:
    """How to start a program, before its part and its variant."""

    command: list[str]
    environment: dict[str, str]


def run(*command: str | Path) -> None:
    """Run a tool, and end the benchmark if it fails."""
    if subprocess.run(command, stdout=sys.stderr).returncode != 0:
        sys.exit(f"failed: {' '.join(map(str, command))}")


def toolkit() -> Path:
    """Return the folder of the CUDA toolkit."""
    if home := os.environ.get("CUDA_HOME"):
        return Path(home)
    nvcc = shutil.which("nvcc") or sys.exit("nvcc is not on the PATH, and CUDA_HOME is not set")
    return Path(nvcc).resolve().parents[1]


def our_library() -> Path:
    """Return the libcuhandle.so to measure."""
    if path := os.environ.get("CUHANDLE_LIBRARY"):
        return Path(path)
    run("cargo", "build", "--release", "--lib", "--manifest-path", HERE.parent / "Cargo.toml")
    return HERE.parent / "target/release/libcuhandle.so"


class Builder:
    """Builds into a folder, with a method for each program."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.site = folder / "site"
        self.cuda = toolkit()

    def build(self, names: set[str]) -> dict[str, Program]:
        """Build these programs, side by side."""
        if names & {"rmm", "cuda_core"}:
            self._install_packages()
        with ThreadPoolExecutor() as pool:
            jobs = {name: pool.submit(getattr(self, name)) for name in names - {"baseline"}}
        programs = {name: job.result() for name, job in jobs.items()}
        if "baseline" in names:
            ours = programs.get("cuhandle") or self.cuhandle()
            library = self._place(Path(os.environ["CUHANDLE_BASELINE"]), "baseline")
            programs["baseline"] = self._program(ours.command, library.parent)
        return programs

    def cuhandle(self) -> Program:
        library = self._place(our_library(), "ours")

        def compile_part(source: Path) -> Path:
            output = self.folder / f"{source.stem}.o"
            run(*COMPILE, "-c", source, "-o", output, f"-I{HERE.parent}/include", f"-I{self.cuda}/include")
            return output

        with ThreadPoolExecutor() as pool:
            objects = list(pool.map(compile_part, HERE.glob("cuhandle/*.cpp")))
        # Lazy binding lets the program run on a build that lacks the newer calls.
        return self._program([self._link("cuhandle", *objects, library, "-Wl,-z,lazy")], library.parent)

    def driver(self) -> Program:
        return self._program([self._link("driver", HERE / "peers/driver.cpp")])

    def cuda_core(self) -> Program:
        library = self._link("cuda_core.so", HERE / "peers/cuda_core.cpp", "-shared", "-fPIC")
        program = self._program([sys.executable, str(HERE / "peers/cuda_core.py"), library])
        program.environment["PYTHONPATH"] = str(self.site)
        return program

    def rmm(self) -> Program:
        rmm, logger = self.site / "librmm", self.site / "rapids_logger"
        flags = [f"-I{rmm}/include", f"-I{rmm}/include/rapids", f"-I{logger}/include", f"-L{rmm}/lib64"]
        path = self._link("rmm", HERE / "peers/rmm.cpp", *flags, "-lrmm", "-lcudart")
        return self._program([path], rmm / "lib64", logger / "lib64")

    def torch(self) -> Program:
        package = importlib.util.find_spec("torch") or sys.exit("this Python has no PyTorch")
        torch = Path(str(package.origin)).parent
        flags = [f"-I{torch}/include", f"-L{torch}/lib", "-lc10_cuda", "-lc10", "-lcudart"]
        return self._program([self._link("torch", HERE / "peers/torch.cpp", *flags)], torch / "lib")

    def _install_packages(self) -> None:
        source = ["--no-index", "--find-links", os.environ["WHEELS"]] if "WHEELS" in os.environ else []
        options = ["--quiet", "--no-deps", "--no-compile", "--target", str(self.site), *source]
        run(sys.executable, "-m", "pip", "install", *options, "-r", HERE / "requirements.txt")

    def _place(self, library: Path, folder: str) -> Path:
        """Copy a libcuhandle.so into a folder of its own, under the name that the loader looks for."""
        if not library.is_file():
            sys.exit(f"no such library: {library}")
        (self.folder / folder).mkdir()
        return Path(shutil.copy(library, self.folder / folder / "libcuhandle.so.0"))

    def _link(self, name: str, *inputs: str | Path) -> str:
        output = str(self.folder / name)
        cuda = [f"-I{self.cuda}/include", f"-L{self.cuda}/lib64/stubs", f"-L{self.cuda}/lib64", "-lcuda"]
        run(*COMPILE, "-o", output, *inputs, *cuda, "-Wl,--allow-shlib-undefined")
        return output

    def _program(self, command: list[str], *libraries: Path) -> Program:
        folders = [*libraries, self.cuda / "lib64", os.environ.get("LD_LIBRARY_PATH")]
        return Program(command, {"LD_LIBRARY_PATH": ":".join(str(folder) for folder in folders if folder)})
