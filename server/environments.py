"""Python environments for programs whose pins rule out sharing ours."""

import os
import sys
from pathlib import Path

from .errors import ServeError
from .process import supervised

_FINISHED = "installed"


def is_installed(folder: Path) -> bool:
    return (folder / _FINISHED).exists()


def install_once(folder: Path, requirement: str, name: str, size: str) -> None:
    """An interrupted install starts again."""
    from filelock import FileLock

    with FileLock(f"{folder}.lock"):
        if is_installed(folder):
            return
        print(f"Installing {name} into {folder}. This takes {size}, once.", file=sys.stderr)
        for command in (
            [sys.executable, "-P", "-m", "venv", "--clear", str(folder)],
            [str(folder / "bin/pip"), "install", requirement],
        ):
            with supervised(command, os.environ, echo=True) as step:
                if step.wait() != 0:
                    raise ServeError(f"Installing {name} failed:\n{step.tail()}", exit_code=1)
        (folder / _FINISHED).touch()
