"""Chooses the engine, and checks that it can run, before anything is installed or loaded."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Literal

from .gpus import Gpu, Gpus, find_gpus
from .models import adapter_base, read_chat_template, read_config, weight_bytes
from .settings import DEFAULTS, ServeError, ServerSettings
from .sglang import environment as sglang_env
from .sglang.machine import compiler_problems, install_problems
from .sglang.model import ModelRequirements
from .training.settings import classifier_tags

_OLDEST_GPU = (7, 5)


def preflight(model: str, settings: ServerSettings = DEFAULTS) -> None:
    """Raises ServeError if this machine cannot serve the model. A cached model needs no network."""
    check(model, settings)


def check(model: str, settings: ServerSettings) -> Literal["sglang", "local"]:
    """The engine that will serve the model."""
    config = read_config(model, settings.revision)
    if classifier_tags(config):
        raise ServeError(
            f"{model} is a token classifier, which needs no server. Use --systems encoder:{model}"
        )
    engine = choose_engine(model, settings)
    if adapter_base(model):
        _check_local_extra("An adapter", "peft")
    if engine == "local":
        _check_local_extra("The local engine")
    elif config.get("is_encoder_decoder"):
        raise ServeError(
            f"SGLang does not serve encoder-decoder models such as {model}. Use the local engine."
        )
    else:
        _check_sglang(model, settings)
    return engine


def check_tunable(model: str) -> None:
    _check_local_extra("Fine-tuning")
    config = read_config(model, None)
    if config.get("is_encoder_decoder"):
        return
    _check_local_extra("LoRA", "peft", "accelerate")
    if config.get("quantization_config"):
        raise ServeError(f"{model} is quantized. Fine-tune the original, unquantized model.")
    if not read_chat_template(model, None):
        raise ServeError(f"{model} has no chat template. Choose its chat or instruction-tuned version.")


def choose_engine(model: str, settings: ServerSettings) -> Literal["sglang", "local"]:
    if settings.engine == "sglang":
        return _sglang(settings)
    if settings.engine == "local":
        reason = "the local engine was asked for"
    elif not ((gpus := find_gpus()) and gpus.count):
        reason = "no NVIDIA GPU is visible"
    elif read_config(model, settings.revision).get("is_encoder_decoder"):
        reason = "SGLang does not serve encoder-decoder models"
    else:
        return _sglang(settings)
    if settings.tp_size > 1 or settings.dp_size > 1:
        raise ServeError(f"Tensor and data parallelism need SGLang, but {reason}.")
    if settings.grammar_backend not in (None, "llguidance"):
        raise ServeError(f"The grammar backend {settings.grammar_backend} needs SGLang, but {reason}.")
    return "local"


def _sglang(settings: ServerSettings) -> Literal["sglang"]:
    if settings.dtype == "int8":
        raise ServeError(
            "SGLang has no dtype int8. Give it a model that is already quantized, with"
            " `-- --quantization w8a8_int8`, or use `--engine local`."
        )
    return "sglang"


def _check_local_extra(user: str, *more: str) -> None:
    if missing := [name for name in ("torch", "transformers", "llguidance", *more) if not find_spec(name)]:
        raise ServeError(
            f"{user} needs {', '.join(missing)}. Install slotbench with its `local` extra"
            " (in a checkout: pip install '.[local]'), or give the client the URL of a server."
        )


def _check_sglang(model: str, settings: ServerSettings) -> None:
    # With data-parallel attention the copies share the tensor-parallel GPUs.
    shared = "--enable-dp-attention" in settings.flags
    ModelRequirements.read(model, settings.revision).check_split(1 if shared else settings.tp_size)
    cuda = sglang_env.cuda_major(settings)
    if cuda is None or settings.flag("--device") not in (None, "cuda"):
        return
    gpus = find_gpus()
    if gpus is None:
        raise ServeError("SGLang needs an NVIDIA driver, and this machine has none. Use the local engine.")
    # Report all problems at once, since the user may have to wait for an administrator to fix each one.
    problems = [*_gpu_problems(gpus, cuda, settings, 1 if shared else settings.dp_size)]
    if sglang_env.is_to_be_installed(settings):
        problems += install_problems(sglang_env.environment(settings))
    problems += compiler_problems(cuda)
    if problems:
        listed = "".join(f"- {problem}\n" for problem in problems)
        raise ServeError(
            f"SGLang cannot run here yet.\n{listed}Or use --engine local, which needs none of this."
        )
    _check_memory(model, settings, gpus.devices[0])


def _gpu_problems(gpus: Gpus, cuda: int, settings: ServerSettings, copies: int) -> Iterator[str]:
    if gpus.cuda_major < cuda:
        yield (
            f"SGLang needs CUDA {cuda}, but the NVIDIA driver supports only CUDA {gpus.cuda_major}. Update"
            f" the driver, or point SLOTBENCH_SGLANG_ENV to an SGLang built for CUDA {gpus.cuda_major}."
        )
    if gpus.count < (needed := settings.tp_size * copies * (settings.replicas or 1)):
        in_replicas = f" in {settings.replicas} replicas" if settings.replicas else ""
        yield (
            f"Too few GPUs: tp_size {settings.tp_size} and dp_size {settings.dp_size}{in_replicas}"
            f" need {needed}, but the driver shows {gpus.count}. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        )
    if old := next((gpu for gpu in gpus.devices[:needed] if gpu.capability < _OLDEST_GPU), None):
        yield (
            f"SGLang needs compute capability {_OLDEST_GPU[0]}.{_OLDEST_GPU[1]}, but the {old.name} has"
            f" {old.capability[0]}.{old.capability[1]}. Choose a newer GPU with CUDA_VISIBLE_DEVICES."
        )


def _check_memory(model: str, settings: ServerSettings, gpu: Gpu) -> None:
    """Refuses weights that cannot fit. Skipped if there are engine flags, which may quantize or offload."""
    if settings.flags or not (size := weight_bytes(model, settings.revision)):
        return
    config = read_config(model, settings.revision)
    if "float32" in (config.get("dtype"), config.get("torch_dtype")):
        size //= 2  # SGLang loads them in half precision
    if size > gpu.memory * settings.tp_size:
        raise ServeError(
            f"The weights of {model} take {size / 2**30:.0f} GiB, but {settings.tp_size} x {gpu.name}"
            f" holds {gpu.memory * settings.tp_size / 2**30:.0f} GiB. Raise tp_size to spread them over more"
            " GPUs, or choose a smaller or quantized model."
        )
