"""The command line of each engine. A key travels in the environment, never here."""

import sys

from . import sglang_env
from .settings import KEY_VARIABLE, ServerSettings

# SGLang takes a key only as an argument. Added inside the process, it stays out of `ps`.
_SGLANG_WITH_KEY = (
    f'import os, sys; sys.argv.append("--api-key=" + os.environ.pop("{KEY_VARIABLE}")); '
    "from sglang.cli.main import main; main()"
)


def local_command(model: str, settings: ServerSettings) -> list[str]:
    # -P keeps a user's own random.py or tokenize.py, in the current folder, out of the engine.
    program = [sys.executable, "-P", "-m", f"{__package__}.engine", model]
    return [*program, *_words(_common_options(settings)), *settings.flags]


def sglang_command(
    model: str, settings: ServerSettings, *, keyed: bool = False, weights: str | None = None
) -> list[str]:
    programs = sglang_env.environment(settings) / "bin"
    program = (
        [str(programs / "python"), "-P", "-c", _SGLANG_WITH_KEY] if keyed else [str(programs / "sglang")]
    )
    options = {
        "--model-path": model,
        **_common_options(settings),
        "--weight-version": weights,
        "--tp-size": settings.tp_size,
        "--dp-size": settings.dp_size,
        "--grammar-backend": settings.grammar_backend or "xgrammar",
        # Prompts share long prefixes, and the longest match should run first.
        "--schedule-policy": "lpm",
        # Otherwise a model's generation config changes replies that a recipe is meant to decide.
        "--sampling-defaults": "openai",
        # Not a line a request.
        "--log-level-http": "warning",
    }
    return [*program, "serve", *_words(options), "--enable-cache-report", "--enable-metrics", *settings.flags]


def _common_options(settings: ServerSettings) -> dict[str, object]:
    return {
        "--host": settings.host,
        "--port": settings.port,
        "--context-length": settings.context_length,
        "--dtype": settings.dtype,
        "--revision": settings.revision,
    }


def _words(options: dict[str, object]) -> list[str]:
    return [word for name, value in options.items() if value is not None for word in (name, str(value))]
