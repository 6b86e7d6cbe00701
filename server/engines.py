"""The command line of each engine, starting it, and waiting until it answers."""

import os
import re
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .gpus import find_gpus
from .models import weight_version
from .process import Supervised, supervised
from .registry import is_healthy
from .settings import KEY_VARIABLE, REQUESTS_PER_REPLICA, ServeError, ServerSettings
from .sglang import environment as sglang_env
from .sglang.model import ModelRequirements, needs_patched_config, patched_folder, write_patched_folder
from .training.settings import RECORD_NAME

# SGLang takes a key only as an argument. Added inside the process, it stays out of `ps`.
_SGLANG_WITH_KEY = (
    f'import os, sys; sys.argv.append("--api-key=" + os.environ.pop("{KEY_VARIABLE}")); '
    "from sglang.cli.main import main; main()"
)
_POLL_SECONDS = 0.1
_USAGE_STATUS = 2


def local_command(model: str, settings: ServerSettings) -> list[str]:
    # -P keeps a user's own random.py or tokenize.py, in the current folder, out of the engine.
    program = [sys.executable, "-P", "-m", f"{__package__}.engine", model]
    return [*program, *_arguments(_common_options(settings)), *settings.flags]


def sglang_command(
    model: str,
    settings: ServerSettings,
    needs: ModelRequirements,
    *,
    has_key: bool = False,
    weights: str | None = None,
    merged: Path | None = None,
) -> list[str]:
    programs = sglang_env.environment(settings) / "bin"
    program = (
        [str(programs / "python"), "-P", "-c", _SGLANG_WITH_KEY] if has_key else [str(programs / "sglang")]
    )
    copy = merged or (
        patched_folder(model, settings.revision) if needs_patched_config(needs.config) else None
    )
    options = {
        "--model-path": copy or model,
        "--served-model-name": model if copy else None,
        **_common_options(settings),
        **needs.options(settings),
        "--weight-version": weights,
        "--tp-size": settings.tp_size,
        "--dp-size": settings.dp_size,
        **_scaling_options(settings, has_key),
        # By default the plugin adds llguidance beside xgrammar.
        "--grammar-backend": settings.grammar_backend or "xgrammar",
        # Prompts share long prefixes, and the longest match should run first.
        "--schedule-policy": "lpm",
        # Otherwise the model's generation config would change the recipe's sampling.
        "--sampling-defaults": "openai",
        # No access log line for each request.
        "--log-level-http": "warning",
    }
    switches = ["--enable-cache-report", "--enable-metrics"]
    return [*program, "serve", *_arguments(options), *switches, *needs.flags(settings)]


def _scaling_options(settings: ServerSettings, has_key: bool) -> dict[str, object]:
    gpus = find_gpus()
    gibibytes = gpus.devices[0].memory / 2**30 if gpus and gpus.count else 40
    on_gpu = settings.flag("--device") in (None, "cuda")
    # Each takes a core, as does each copy's scheduler. SGLang cannot check a key with more than one.
    tokenizers = 1 if has_key else min(settings.dp_size, (os.cpu_count() or 1) // 2)
    return {
        # On these GPUs SGLang captures decode graphs for batches of up to 32. A larger GPU gets 256 or
        # more by default, and a smaller one has no memory to spare.
        "--cuda-graph-max-bs-decode": REQUESTS_PER_REPLICA if on_gpu and 35 <= gibibytes < 60 else None,
        "--tokenizer-worker-num": tokenizers if tokenizers > 1 else None,
    }


def _common_options(settings: ServerSettings) -> dict[str, object]:
    return {
        "--host": settings.host,
        "--port": settings.port,
        "--context-length": settings.context_length,
        "--dtype": settings.dtype,
        "--revision": settings.revision,
    }


def _arguments(options: dict[str, object]) -> list[str]:
    return [word for name, value in options.items() if value is not None for word in (name, str(value))]


@dataclass(frozen=True, repr=False)
class Launcher:
    """What the processes of one server share: the key, and where their output goes."""

    api_key: str | None
    log: Path | None = None
    echo: bool = False
    merged: Path | None = None
    """What SGLang loads in place of an adapter."""

    def __post_init__(self) -> None:
        # Any other key could not go in a header, or would be logged escaped and so slip past redaction.
        if self.api_key and not re.fullmatch(r"""(?:(?!["'\\])[!-~])+""", self.api_key):
            raise ServeError("An API key must be printable ASCII without spaces, quotes or backslashes.")

    def start(self, command: list[str], variables: Mapping[str, str]) -> AbstractContextManager[Supervised]:
        inherited = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
        key = {KEY_VARIABLE: self.api_key} if self.api_key else {}
        return supervised(
            command, {**inherited, **variables, **key}, key=self.api_key, log=self.log, echo=self.echo
        )

    def start_engine(
        self, engine: str, model: str, settings: ServerSettings, variables: Mapping[str, str]
    ) -> AbstractContextManager[Supervised]:
        if engine == "local":
            return self.start(local_command(model, settings), variables)
        return self._start_sglang(model, settings, variables)

    @contextmanager
    def _start_sglang(
        self, model: str, settings: ServerSettings, variables: Mapping[str, str]
    ) -> Iterator[Supervised]:
        sglang_env.set_up(settings)
        needs = ModelRequirements.read(model, settings.revision)
        if needs_patched_config(needs.config) and not self.merged:
            write_patched_folder(model, settings.revision)
        weights = weight_version(model, settings.revision)
        command = sglang_command(
            model, settings, needs, has_key=bool(self.api_key), weights=weights, merged=self.merged
        )
        if needs.is_tuned:
            variables = {**variables, "SLOTBENCH_TUNING": str(Path(model, RECORD_NAME).absolute())}
        with sglang_env.variables(settings) as own, self.start(command, {**variables, **own}) as process:
            yield process

    def wait_until_ready(self, process: Supervised, url: str, name: str, model: str) -> None:
        # No time limit: the engine may be downloading a hundred GB.
        while (status := process.wait(_POLL_SECONDS)) is None:
            if is_healthy(url):
                return
        message = f"The {name} {describe_exit(status)} before {model} was ready."
        raise ServeError(
            message if self.echo else f"{message} Its last output:\n{process.tail()}",
            exit_code=2 if status == _USAGE_STATUS else 1,
        )


def describe_exit(status: int | None) -> str:
    if status == 128 + signal.SIGKILL:
        return "was killed (perhaps because memory ran out)"
    return f"exited with status {status}"
