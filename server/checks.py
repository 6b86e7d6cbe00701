"""Chooses the engine, and finds what would stop it before anything is installed or loaded."""

from importlib.util import find_spec
from typing import Literal

from . import sglang_env
from .errors import ServeError
from .gpus import find_gpus
from .models import read_config
from .settings import DEFAULTS, ServerSettings


def preflight(model: str, settings: ServerSettings = DEFAULTS) -> None:
    """Raises ServeError if this machine cannot serve the model. A cached model needs no network."""
    check(model, settings)


def check(model: str, settings: ServerSettings) -> Literal["sglang", "local"]:
    """The engine that will serve the model."""
    config = read_config(model, settings.revision)
    engine = choose_engine(model, settings)
    if engine == "local":
        _check_local_extra()
    elif config.get("is_encoder_decoder"):
        raise ServeError(
            f"SGLang does not serve encoder-decoder models such as {model}. Use the local engine."
        )
    else:
        _check_gpus(settings)
    return engine


def check_tunable(model: str) -> None:
    _check_local_extra()
    if not read_config(model, None).get("is_encoder_decoder"):
        raise ServeError(f"{model} is not an encoder-decoder model. Tune T5 or BART, or prompt this one.")


def choose_engine(model: str, settings: ServerSettings) -> Literal["sglang", "local"]:
    if settings.engine == "sglang":
        return "sglang"
    if settings.engine == "local":
        reason = "the local engine was asked for"
    elif not ((gpus := find_gpus()) and gpus.count):
        reason = "no NVIDIA GPU is visible"
    elif read_config(model, settings.revision).get("is_encoder_decoder"):
        reason = "SGLang does not serve encoder-decoder models"
    else:
        return "sglang"
    if settings.tp_size > 1 or settings.dp_size > 1:
        raise ServeError(f"Tensor and data parallelism need SGLang, but {reason}.")
    if settings.grammar_backend not in (None, "llguidance"):
        raise ServeError(f"The grammar backend {settings.grammar_backend} needs SGLang, but {reason}.")
    return "local"


def _check_local_extra() -> None:
    if missing := [name for name in ("torch", "transformers", "llguidance") if find_spec(name) is None]:
        raise ServeError(
            f"The local engine needs {', '.join(missing)}. Install slotbench with its `local` extra"
            " (in a checkout: pip install '.[local]'), or give the client the URL of a server."
        )


def _check_gpus(settings: ServerSettings) -> None:
    cuda = sglang_env.cuda_major(settings)
    if cuda is None or settings.flag("--device") not in (None, "cuda"):
        return
    gpus = find_gpus()
    if gpus is None:
        raise ServeError("SGLang needs an NVIDIA driver, and this machine has none. Use the local engine.")
    if gpus.cuda_major < cuda:
        raise ServeError(
            f"SGLang needs CUDA {cuda}, and the NVIDIA driver stops at CUDA {gpus.cuda_major}. Update the"
            " driver, point SLOTBENCH_SGLANG_ENV to an SGLang built for it, or use the local engine."
        )
    # With data-parallel attention the copies share the tensor-parallel GPUs.
    copies = 1 if "--enable-dp-attention" in settings.flags else settings.dp_size
    if gpus.count < (needed := settings.tp_size * copies * (settings.replicas or 1)):
        in_replicas = f" in {settings.replicas} replicas" if settings.replicas else ""
        raise ServeError(
            f"Too few GPUs: tp_size {settings.tp_size} and dp_size {settings.dp_size}{in_replicas}"
            f" take {needed}, and the driver shows {gpus.count}."
            " Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        )
