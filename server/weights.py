"""Which weights a model's name stands for, so that stored replies never outlive them."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

# Weights, configuration, tokenizer, chat template and model code. Notes and logs decide no reply.
_MODEL_FILES = {".safetensors", ".bin", ".pt", ".pth", ".gguf", ".json", ".jinja", ".model", ".txt", ".py"}
_READ_WHOLE_BYTES = 32 * 2**20
_WINDOW_BYTES = 4096
_WINDOWS_A_FILE = 512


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


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in _MODEL_FILES and path.is_file() and not path.name.startswith("."):
            digest.update(f"{path.name}\0{path.stat().st_size}\0".encode())
            for sample in _samples(path):
                digest.update(sample)
    return f"folder-{digest.hexdigest()[:24]}"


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
