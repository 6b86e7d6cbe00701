"""SGLang's own environment. Its pins on torch, outlines and openai rule out sharing ours."""

import os
import subprocess
from pathlib import Path

from .environments import install_once, is_installed
from .errors import ServeError
from .settings import ServerSettings, home

_VERSION = "0.5.23"
_CUDA_MAJOR = 13
# Reads torch/version.py alone, since importing torch takes seconds.
_PRINT_CUDA_MAJOR = """
import importlib.util, runpy
assert importlib.util.find_spec("sglang")
folder = importlib.util.find_spec("torch").submodule_search_locations[0]
print((runpy.run_path(folder + "/version.py")["cuda"] or "").partition(".")[0])
"""


def environment(settings: ServerSettings) -> Path:
    return _users_environment(settings) or home() / f"sglang-{_VERSION}"


def cuda_major(settings: ServerSettings) -> int | None:
    """The CUDA release that the environment is built for, or None if it is for another device."""
    folder = _users_environment(settings)
    if folder is None:
        return _CUDA_MAJOR
    try:
        command = [str(folder / "bin/python"), "-c", _PRINT_CUDA_MAJOR]
        found = subprocess.run(command, capture_output=True, check=True, cwd=folder).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        raise ServeError(f"{folder} is not a Python environment with SGLang and torch in it.") from None
    return int(found) if found else None


def is_to_be_installed(settings: ServerSettings) -> bool:
    return not (_users_environment(settings) or is_installed(environment(settings)))


def set_up(settings: ServerSettings) -> None:
    """Installs SGLang on first use. An environment that the user points to is never changed."""
    if not _users_environment(settings):
        install_once(environment(settings), f"sglang=={_VERSION}", "SGLang", "several GB")


def _users_environment(settings: ServerSettings) -> Path | None:
    folder = settings.sglang_env or os.environ.get("SLOTBENCH_SGLANG_ENV")
    return Path(folder).expanduser().absolute() if folder else None
