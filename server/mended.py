"""A view of a model whose config.json SGLang cannot read: links to its files, and a config that it can.

Early Phi-3 models call LongRoPE "su", on which SGLang's transformers raises a KeyError. No flag helps,
since SGLang reads the config before it applies any override.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from .errors import ServeError
from .models import read_config
from .settings import home

_NEEDED_FILES = ["*.json", "*.jinja", "*.model", "*.safetensors", "*.txt"]


def needs_mending(config: dict[str, Any]) -> bool:
    return (config.get("rope_scaling") or {}).get("type") == "su"


def mended_folder(model: str, revision: str | None) -> Path:
    source = Path(model).resolve() if Path(model).is_dir() else f"{model}@{revision}"
    return home() / "models" / hashlib.sha256(str(source).encode()).hexdigest()[:16]


def mend(model: str, revision: str | None) -> None:
    """Fills `mended_folder`, after downloading a hub model."""
    from filelock import FileLock
    from huggingface_hub import snapshot_download

    source = model
    if not Path(model).is_dir():
        try:
            source = snapshot_download(model, revision=revision, allow_patterns=_NEEDED_FILES)
        except Exception as error:  # The hub and its transports each raise their own kinds.
            raise ServeError(f"Downloading {model} failed: {error}", exit_code=1) from error
    config, folder = read_config(source, None), mended_folder(model, revision)
    config["rope_scaling"] |= {"type": "longrope", "rope_type": "longrope"}
    files = {file.name: file for file in Path(source).resolve().iterdir() if file.name != "config.json"}
    folder.mkdir(parents=True, exist_ok=True)
    # Another engine may be loading from here, so what is already right stays in place.
    with FileLock(f"{folder}.lock"):
        for link in folder.iterdir():
            if link.is_symlink() and link.readlink() != files.get(link.name):
                link.unlink()
        for name, file in files.items():
            if not (folder / name).is_symlink():
                (folder / name).symlink_to(file)
        (folder / "config.draft").write_text(json.dumps(config))
        (folder / "config.draft").replace(folder / "config.json")
