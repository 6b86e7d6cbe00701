"""Checks that this machine can run SGLang, before several GB are installed."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

# SGLang 0.5.23 has wheels for these alone, and no source release.
_PYTHONS = ((3, 11), (3, 12), (3, 13))
_PROCESSORS = ("x86_64", "aarch64")
_GLIBC = (2, 34)
_DISK_GB = 10  # its wheels alone are 4.4 GB
# The headers of C++20 that its kernels include.
_KERNEL = "#include <bit>\n#include <concepts>\n#include <ranges>\n#include <span>\n#include <cuda_bf16.h>\n"


def install_problems(folder: Path) -> Iterator[str]:
    """What would stop pip from installing SGLang into the folder, each with its remedy."""
    library, release = platform.libc_ver()
    if platform.machine() not in _PROCESSORS or library != "glibc" or _numbers(release) < _GLIBC:
        yield (
            f"SGLang needs glibc {_dotted(_GLIBC)} or later on {' or '.join(_PROCESSORS)}, but this is"
            f" {f'{library} {release}' if library else platform.system()} on {platform.machine()}. Use a"
            " container of Ubuntu 22.04, Debian 12, RHEL 9 or later (on a cluster, with Apptainer)."
        )
    if (python := _numbers(platform.python_version())) not in _PYTHONS:
        yield (
            f"SGLang needs Python {_dotted(_PYTHONS[0])} to {_dotted(_PYTHONS[-1])}, but this is"
            f" {_dotted(python)}. Install slotbench with one of those (in a checkout, remove .venv and set"
            " PYTHON), or point SLOTBENCH_SGLANG_ENV to an environment that has SGLang."
        )
    if python == (3, 13) and not shutil.which("cargo"):
        yield "On Python 3.13 pip must build outlines-core, with Rust. Install cargo, or use Python 3.12."
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        yield (
            "Triton compiles against Python.h, which this Python lacks."
            f" Install python{_dotted(python)}-dev (on RHEL, -devel)."
        )
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if (free := shutil.disk_usage(existing).free / 1e9) < _DISK_GB:
        yield (
            f"SGLang takes about {_DISK_GB} GB of disk, but {existing} has {free:.0f} GB free."
            " Set SLOTBENCH_HOME to a folder on a larger disk."
        )


def compiler_problems(cuda_major: int) -> Iterator[str]:
    """What would stop SGLang and FlashInfer from compiling their kernels when a model starts."""
    nvcc, libraries = _toolkit() / "bin/nvcc", _toolkit() / "lib64"
    compiler = [*shlex.split(os.environ.get("CXX") or "c++"), "-x", "c++"]
    toolkit = f"Set CUDA_HOME to a CUDA {cuda_major} Toolkit: install it or, on a cluster, load its module."
    newer = "Put g++ 11 or later first on the PATH: install it or, on a cluster, load its module."
    if (release := nvcc_release()) is None:
        yield f"SGLang compiles kernels with nvcc, but {nvcc} does not run. {toolkit}"
    elif _numbers(release)[0] != cuda_major:
        yield f"SGLang compiles kernels for CUDA {cuda_major}, but {nvcc} is CUDA {release}. {toolkit}"
    # Preprocessing is enough to find a missing header, or a host compiler that nvcc refuses.
    elif error := _compiler_error([nvcc, "-x", "cu", "-E", "probe"], _KERNEL):
        yield f"SGLang compiles kernels in C++20, but nvcc says: {error}. {newer}"
    elif error := _compiler_error([*compiler, "-E", "probe"], "#include <concepts>\n"):
        yield f"SGLang compiles kernels in C++20, but {compiler[0]} says: {error}. {newer}"
    elif _compiler_error([*compiler, "probe", "-shared", f"-L{libraries}", "-lcudart"], ""):
        yield f"SGLang links its kernels to libcudart.so, which is not in {libraries}. {toolkit}"


def nvcc_release() -> str | None:
    try:
        output = subprocess.run([_toolkit() / "bin/nvcc", "--version"], capture_output=True, text=True).stdout
    except OSError:
        return None
    return found[1] if (found := re.search(r"release (\d+\.\d+)", output)) else None


def _toolkit() -> Path:
    """The CUDA Toolkit that SGLang and FlashInfer would use."""
    if given := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return Path(given).absolute()
    return Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").absolute().parents[1]


def _compiler_error(command: list[str | Path], source: str) -> str | None:
    """A compiler's first error on the source, which is in the file `probe`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe").write_text(source)
        try:
            arguments = [*command, "-std=c++20", "-o", "output"]
            ran = subprocess.run(arguments, capture_output=True, text=True, errors="replace", cwd=folder)
        except OSError as error:
            return error.strerror
    if ran.returncode == 0:
        return None
    lines = (ran.stderr + ran.stdout).splitlines() or [f"status {ran.returncode}"]
    return next((line for line in lines if "error" in line), lines[0]).strip(" .")


def _numbers(release: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", release)[:2]))


def _dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))
