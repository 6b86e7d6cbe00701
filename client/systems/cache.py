"""The cache of small trained models on disk. A file's name is a digest of its model's training data."""

import json
from pathlib import Path
from uuid import uuid4

from ...server.settings import private_folder
from ..digest import digest_bytes

_MAX_CACHED = 200


def cache_path(inputs: object, suffix: str) -> Path:
    return private_folder("taggers") / f"{digest_bytes(json.dumps(inputs).encode()).hex()}{suffix}"


def write_cached(path: Path, content: bytes) -> None:
    """Two processes may write at once: each moves a whole file into place, and both files are the same."""
    draft = path.with_stem(uuid4().hex)
    draft.touch(mode=0o600)
    draft.write_bytes(content)
    draft.replace(path)
    files = sorted(path.parent.glob(f"*{path.suffix}"), key=lambda each: each.stat().st_mtime)
    for old in files[:-_MAX_CACHED]:
        old.unlink()
