"""A model's files, on the hub or in a folder: its config, its chat template and its weights' version."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from .settings import ServeError
from .training.settings import read_record

TUNED_PREFIX = "tuned-"
"""The prefix of the weight version of an adapter that `client finetune` wrote."""
# Weights, configuration, tokenizer, chat template and model code. Other files do not affect replies.
_MODEL_FILES = {".safetensors", ".bin", ".pt", ".pth", ".gguf", ".json", ".jinja", ".model", ".txt", ".py"}
_ADAPTER_CONFIG = "adapter_config.json"
_READ_WHOLE_BYTES = 32 * 2**20
_WINDOW_BYTES = 4096
_WINDOWS_A_FILE = 512


def read_config(model: str, revision: str | None) -> dict[str, Any]:
    """The model's config.json. Raises ServeError unless its weights are on disk or can be downloaded."""
    if base := adapter_base(model):
        return _base_config(model, *base)
    path = _folder_config(Path(model)) if Path(model).is_dir() else _hub_config(model, revision)
    return _read_json(path)


def adapter_base(model: str) -> tuple[str, str | None] | None:
    """The base model and its revision, if this is the folder of a peft adapter."""
    if not (path := Path(model, _ADAPTER_CONFIG)).is_file():
        return None
    config = _read_json(path)
    base = config.get("base_model_name_or_path")
    if not (base and isinstance(base, str)) or Path(base, _ADAPTER_CONFIG).is_file():
        raise ServeError(
            f"{path} must name a base model, and not another adapter, as base_model_name_or_path."
        )
    return base, config.get("revision")


def is_tuned_adapter(model: str) -> bool:
    """Whether `client finetune` wrote this adapter, so that its record says how to prompt it."""
    return bool(adapter_base(model) and read_record(model))


def _base_config(adapter: str, base: str, revision: str | None) -> dict[str, Any]:
    if not _has_weights(Path(adapter)):
        raise ServeError(f"{adapter} has no weights (adapter_model.safetensors).")
    try:
        config = read_config(base, revision)
    except ServeError as error:
        raise ServeError(f"{adapter} is an adapter, and needs its base model. {error}") from None
    trained_on = (read_record(adapter) or {}).get("adapter_of")
    if trained_on and trained_on["weights"] != weight_version(base, revision):
        raise ServeError(
            f"{base} does not hold the weights that {adapter} was trained on. "
            "Restore those weights, or fine-tune again."
        )
    return config


def read_chat_template(model: str, revision: str | None) -> str:
    """Empty for a model without one."""
    if path := optional_file(model, "chat_template.jinja", revision):
        return path.read_text("utf-8", errors="replace")
    path = optional_file(model, "tokenizer_config.json", revision)
    template = _read_json(path).get("chat_template") if path else None
    if isinstance(template, list):
        template = {each["name"]: each["template"] for each in template}.get("default")
    if not template and (base := adapter_base(model)):
        return read_chat_template(*base)
    return str(template or "")


def weight_bytes(model: str, revision: str | None) -> int | None:
    """The weights' size on disk, from the index of a sharded model. None for a model in a single file."""
    model, revision = adapter_base(model) or (model, revision)
    path = optional_file(model, "model.safetensors.index.json", revision)
    return _read_json(path).get("metadata", {}).get("total_size") if path else None


def optional_file(model: str, name: str, revision: str | None) -> Path | None:
    if Path(model).is_dir():
        return path if (path := Path(model, name)).is_file() else None
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(model, name, revision=revision))
    except (errors.EntryNotFoundError, errors.HfHubHTTPError):
        # A cached model must serve offline, or without its token, where the hub cannot say "no such file".
        return None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise ServeError(f"Cannot read {path}: {error}") from None


def _folder_config(folder: Path) -> Path:
    if not (folder / "config.json").is_file():
        raise ServeError(f"{folder} is not a model folder: it has no config.json.")
    if not _has_weights(folder):
        raise ServeError(f"{folder} has no weights (*.safetensors or *.bin).")
    return folder / "config.json"


def _hub_config(model: str, revision: str | None) -> Path:
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

    try:
        path = Path(hf_hub_download(model, "config.json", revision=revision))
    except errors.HFValidationError:
        raise ServeError(f"{model} is neither a folder nor the name of a hub model.") from None
    except Exception as error:
        raise _hub_failure(model, revision, error) from error
    if not _has_weights(path.parent):
        # A cached config.json is returned whatever the hub says, so it proves no access.
        try:
            get_hf_file_metadata(hf_hub_url(model, "config.json", revision=revision))
        except Exception as error:
            raise _hub_failure(model, revision, error) from error
    return path


def _hub_failure(model: str, revision: str | None, error: Exception) -> ServeError:
    from huggingface_hub import errors

    log_in = "run `hf auth login` or set HF_TOKEN"
    match error:
        case errors.GatedRepoError():
            return ServeError(f"{model} is gated. Accept its terms on its hub page, then {log_in}.")
        case errors.RepositoryNotFoundError():
            return ServeError(
                f"{model} is neither a folder nor a model on the hub. If it is private, {log_in}."
            )
        case errors.RevisionNotFoundError():
            return ServeError(f"{model} has no revision {revision}.")
        case errors.RemoteEntryNotFoundError():
            return ServeError(
                f"{model} is not a transformers model: it has no config.json."
                " If it is a LoRA adapter, download it and give the folder."
            )
    cause = error.__cause__ or error
    return ServeError(f"{model} is not a folder, is not cached, and cannot be fetched from the hub: {cause}")


def _has_weights(folder: Path) -> bool:
    return any(path.suffix in {".safetensors", ".bin", ".pt", ".gguf"} for path in folder.iterdir())


def weight_version(model: str, revision: str | None = None) -> str:
    """The commit of a hub model, or a fingerprint of what a model folder holds.

    Large files are sampled, at even steps and at both ends of every tensor: tuning changes
    a tensor throughout, and reading 16 GB would take longer than a small evaluation.
    """
    folder = Path(model)
    if folder.is_dir():
        return _fingerprint(folder)
    from huggingface_hub import hf_hub_download

    # Resolves as transformers does, offline too, to .../snapshots/COMMIT/config.json.
    return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name


def model_files(folder: Path) -> list[Path]:
    """The files of a model folder that affect its replies."""
    return [path for path in sorted(folder.glob("[!.]*")) if path.suffix in _MODEL_FILES and path.is_file()]


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    if base := adapter_base(str(folder)):
        _base_config(str(folder), *base)
        digest.update(weight_version(*base).encode())
    for path in model_files(folder):
        digest.update(f"{path.name}\0{path.stat().st_size}\0".encode())
        for sample in _samples(path):
            digest.update(sample)
    return (TUNED_PREFIX if is_tuned_adapter(str(folder)) else "folder-") + digest.hexdigest()[:24]


def _samples(path: Path) -> Iterator[bytes]:
    size = path.stat().st_size
    with path.open("rb") as file:
        if size <= _READ_WHOLE_BYTES:
            yield file.read()
            return
        centres = set(range(0, size, size // _WINDOWS_A_FILE))
        if path.suffix == ".safetensors":
            centres.update(_tensor_edges(file))
        for centre in sorted(centres):
            file.seek(max(0, centre - _WINDOW_BYTES // 2))
            yield file.read(_WINDOW_BYTES)


def _tensor_edges(file: BinaryIO) -> list[int]:
    header_bytes = int.from_bytes(file.read(8), "little")
    if header_bytes > _READ_WHOLE_BYTES:
        raise ValueError(f"{file.name} is not a safetensors file")
    tensors = json.loads(file.read(header_bytes))
    tensors.pop("__metadata__", None)
    return [8 + header_bytes + edge for tensor in tensors.values() for edge in tensor["data_offsets"]]
