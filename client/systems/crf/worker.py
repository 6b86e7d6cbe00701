"""Training a CRF in a worker process, where computing its features cannot hold up requests through the GIL.

This is a plain subprocess, since `multiprocessing` would run the user's script a second time.
"""

import errno
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from io import StringIO
from tempfile import TemporaryFile
from threading import Thread

from ...blocking import stop_if_abandoned
from ...core import Sentence
from ...errors import InputError
from ...rules import NO_RULES, Rules
from .model import Crf
from .training import TrainingFailed, train, write_cache

_POLL_SECONDS = 0.05
# The worker has a lower priority than the client and a local server.
_NICENESS = 5
_BAD_INPUT = 65  # the worker's exit code for an InputError


def train_in_worker(sentences: Sequence[Sentence], rules: Rules = NO_RULES) -> tuple[Crf, float]:
    """The model, which the worker also caches, and the CPU seconds that training took."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
    # A notebook may have found slotbench through a path of its own.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with TemporaryFile() as output, TemporaryFile("w+") as errors:
        worker = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=errors, env=environment
        )
        assert worker.stdin
        try:
            with suppress(BrokenPipeError), worker.stdin:
                pickle.dump((list(sentences), rules), worker.stdin)
                worker.stdin.flush()
                while worker.poll() is None:
                    stop_if_abandoned()
                    time.sleep(_POLL_SECONDS)
        finally:
            worker.wait()
        if worker.returncode:
            failure = TrainingFailed(errors, worker.returncode)
            raise InputError(failure.cause) if worker.returncode == _BAD_INPUT else failure
        output.seek(0)
        packed, seconds = pickle.load(output)
    return Crf.from_bytes(packed, rules=rules), seconds


def main() -> None:
    """Reads pickled sentences and rules from standard input, and stops as soon as that is closed."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    if sys.platform != "win32":
        os.nice(_NICENESS)
    sentences, rules = pickle.load(sys.stdin.buffer)
    Thread(target=_interrupt_at_end_of_input, daemon=True).start()
    began = _cpu_seconds()
    try:
        with redirect_stderr(StringIO()):  # progress messages would be mistaken for the cause of a failure
            model = train(sentences, rules)
    except TrainingFailed as error:
        sys.exit(errno.ENOSPC if error.status == errno.ENOSPC else error.cause)
    except InputError as error:
        print(*str(error).splitlines(), file=sys.stderr)
        sys.exit(_BAD_INPUT)
    seconds = _cpu_seconds() - began
    write_cache(sentences, model, rules)
    try:
        pickle.dump((model.to_bytes(), seconds), sys.stdout.buffer)
        sys.stdout.flush()
    except OSError:  # standard output is a temporary file
        os._exit(errno.ENOSPC)


def _interrupt_at_end_of_input() -> None:
    """The pipe closes however the client ends. An interrupt lets training stop CRFsuite and clean up."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGINT)


def _cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system
