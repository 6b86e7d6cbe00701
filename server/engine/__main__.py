"""Runs the local engine in the foreground."""

import logging
import os
import signal
from importlib.metadata import version
from pathlib import Path

import click
from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from ..models import weight_version
from ..training.settings import read_record

GIB = 1 << 30
POSITIVE = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.argument("model")
@click.option("--host", default="127.0.0.1")
@click.option("--port", type=click.IntRange(0, 65535), default=30000)
@click.option("--served-model-name", help="The name that requests use.  [default: MODEL]")
@click.option(
    "--dtype", type=click.Choice(["auto", "float32", "bfloat16", "float16", "int8"]), default="auto"
)
@click.option("--device", type=click.Choice(["auto", "cpu", "mps", "cuda"]), default="auto")
@click.option("--context-length", type=POSITIVE, help="The maximum tokens in a prompt plus its reply.")
@click.option("--revision", help="A branch, tag or commit on the hub.")
@click.option(
    "--memory-gb",
    type=click.FloatRange(min=0, min_open=True),
    help="The size of the KV cache.  [default: 1, or half the weights' size if that is larger]",
)
@click.option("--threads", type=POSITIVE, help="CPU threads.  [default: one per core]")
@click.option(
    "--max-queue", type=POSITIVE, default=2048, help="Answer 503 once this many requests are pending."
)
def main(
    model: str,
    host: str,
    port: int,
    served_model_name: str | None,
    dtype: str,
    device: str,
    context_length: int | None,
    revision: str | None,
    memory_gb: float | None,
    threads: int | None,
    max_queue: int,
) -> None:
    """Serve MODEL, a hub name or a folder, over OpenAI's API. SLOTBENCH_API_KEY sets a key."""
    # There is nothing to save, so a signal may end the process in the middle of a pass.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Threads that spin while they wait are ruinous beside other busy processes. Torch reads this on import.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    import torch

    from .api import Api, Service
    from .cpu import keep_freed_memory
    from .engine import Engine
    from .model import load_model

    keep_freed_memory()
    logging.getLogger("aiohttp.server").addFilter(_is_server_error)
    try:
        loaded = load_model(model, revision, dtype, device, context_length)
        network = loaded.network
        memory = int(memory_gb * GIB) if memory_gb else max(GIB, network.get_memory_footprint() // 2)
        server_info: dict[str, object] = {
            "engine": "local",
            "version": version("slotbench"),
            "model_path": model,
            "served_model_name": served_model_name or model,
            "weight_version": weight_version(model, revision),
            "dtype": loaded.dtype,
            "device": network.device.type,
            "grammar_backend": "llguidance",
        }
        if (loaded.is_encoder_decoder or Path(model).is_dir()) and (record := read_record(model, revision)):
            server_info["tuning"] = record
        engine = Engine(loaded, memory, threads or torch.get_num_threads())
    except Exception as error:  # The hub, transformers and torch each raise their own kinds.
        raise click.ClickException(f"cannot load {model}: {' '.join(str(error).split())}") from error
    service = Service(served_model_name or model, server_info, max_queue, os.environ.get("SLOTBENCH_API_KEY"))
    try:
        web.run_app(
            Api(engine, service).application(),
            host=host,
            port=port,
            backlog=max(max_queue, 128),
            handle_signals=False,
            handler_cancellation=True,
            print=None,
        )
    except OSError as error:
        raise click.ClickException(f"cannot listen on {host}:{port}: {error.strerror}") from error


def _is_server_error(record: logging.LogRecord) -> bool:
    """aiohttp would log a malformed request, and any key in it. sglang-router sends some, to try gRPC."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


if __name__ == "__main__":
    main()
