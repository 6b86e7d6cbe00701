"""`supervisor.py OWNER_PID COMMAND...` runs a command, and ends all that it started when the owner goes.

An owner killed by SIGKILL cannot clean up, so this process does. It leads a session of its own, and
watches its parent's pid: PR_SET_PDEATHSIG is Linux's alone and fires when a thread ends, and a pipe
stays open in any process that the owner forks.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 2
_RELEASE_SECONDS = 30
_PR_SET_CHILD_SUBREAPER = 36


def supervise(owner: int, command: list[str]) -> int:
    stop_requests: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stop_requests.append(number))
    if sys.platform == "linux":
        # The workers of a crashed engine become our children, even those that left the session.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    try:
        child = subprocess.Popen(command)
    except OSError as error:
        sys.exit(str(error))
    while child.poll() is None and os.getppid() == owner and not stop_requests:
        time.sleep(_POLL_SECONDS)

    # Listed first: on macOS a worker that left the session cannot be traced once its parent has gone.
    started = _descendants()
    child.terminate()
    with suppress(subprocess.TimeoutExpired):
        child.wait(_GRACE_SECONDS)
    started |= _descendants()
    for process in started:
        with suppress(psutil.Error):
            process.kill()
    status = child.wait()
    # The next model needs the GPU memory, which is freed only once the workers have gone.
    deadline = time.monotonic() + _RELEASE_SECONDS
    while any(map(_is_alive, started)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return status if status >= 0 else 128 - status


def _descendants() -> set[psutil.Process]:
    found = set(psutil.Process().children(recursive=True))
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if pid not in (0, os.getpid()) and os.getsid(pid) == os.getpid():
                found.add(psutil.Process(pid))
    return found


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":
    sys.exit(supervise(int(sys.argv[1]), sys.argv[2:]))
