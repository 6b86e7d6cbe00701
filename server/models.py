"""Whether a model can be had, found out without downloading its weights."""

import json
from pathlib import Path
from typing import Any

from .errors import ServeError


def read_config(model: str, revision: str | None) -> dict[str, Any]:
    """The model's config.json, once it is plain that the weights are at hand or can be fetched."""
    path = _folder_config(Path(model)) if Path(model).is_dir() else _hub_config(model, revision)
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
            return ServeError(f"{model} is not a transformers model: it has no config.json.")
    cause = error.__cause__ or error
    return ServeError(f"{model} is not a folder, is not cached, and cannot be fetched from the hub: {cause}")


def _has_weights(folder: Path) -> bool:
    return any(path.suffix in {".safetensors", ".bin", ".pt", ".gguf"} for path in folder.iterdir())
