"""Commands that cannot outlive their owner, and the Python environments that they run in."""

import io
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import TextIO

from .settings import ServeError

_TAIL_LINES = 30
_FINISHED = "installed"


class Supervised:
    def __init__(
        self, supervisor: subprocess.Popen[bytes], outputs: Sequence[TextIO], key: str | None
    ) -> None:
        self._supervisor = supervisor
        self._tail: deque[str] = deque(maxlen=_TAIL_LINES)
        self._reader = Thread(target=self._copy_output, args=(outputs, key), daemon=True)
        self._reader.start()

    def wait(self, seconds: float | None = None) -> int | None:
        """The exit status, as a shell gives it, or None if the command still runs after `seconds`."""
        try:
            return self._supervisor.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def stop(self) -> None:
        self._supervisor.terminate()
        self._supervisor.wait()
        # This finds processes only if the supervisor itself was killed.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._supervisor.pid, signal.SIGKILL)
        # A process that escaped may hold the pipe for ever.
        self._reader.join(timeout=2)

    def tail(self) -> str:
        """The last lines of a command that has exited."""
        self._reader.join(timeout=2)
        return "".join(self._tail.copy()).rstrip()

    def _copy_output(self, outputs: Sequence[TextIO], key: str | None) -> None:
        assert self._supervisor.stdout
        # newline="" hands on a progress bar's carriage returns as they come.
        with io.TextIOWrapper(self._supervisor.stdout, "utf-8", errors="replace", newline="") as lines:
            for line in lines:
                # SGLang logs its arguments.
                shown = line.replace(key, "[key]") if key else line
                if not shown.endswith("\r"):
                    self._tail.append(shown)
                for output in outputs:
                    # An engine whose pipe is not drained would hang, so a full disk only loses the log.
                    with suppress(OSError, ValueError):
                        output.write(shown)
                        output.flush()


@contextmanager
def supervised(
    command: Sequence[str],
    variables: Mapping[str, str],
    *,
    key: str | None = None,
    log: Path | None = None,
    echo: bool = False,
) -> Iterator[Supervised]:
    """Runs the command for the length of the block. Its output is added to `log`, and to stderr if `echo`."""
    with ExitStack() as stack:
        outputs: list[TextIO] = [sys.stderr] if echo else []
        if log:
            log.parent.mkdir(parents=True, exist_ok=True)
            outputs.append(stack.enter_context(log.open("a", encoding="utf-8")))
        supervisor = subprocess.Popen(
            [
                sys.executable,
                "-P",
                str(Path(__file__).with_name("supervisor.py")),
                str(os.getpid()),
                *command,
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**variables, "PYTHONUNBUFFERED": "1"},
            start_new_session=True,
        )
        process = Supervised(supervisor, outputs, key)
        stack.callback(process.stop)
        yield process


def is_installed(folder: Path) -> bool:
    return (folder / _FINISHED).exists()


def install_once(folder: Path, requirement: str, name: str, size: str) -> None:
    """Installs the requirement into a new virtual environment, unless an earlier install there finished."""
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
