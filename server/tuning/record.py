"""What a tuned model's folder says about how the model was taught."""

import json
from pathlib import Path
from typing import Any

from ..errors import ServeError

RECORD_NAME = "slotbench.json"
FORMAT = 1


def read_record(model: str | Path, revision: str | None = None) -> dict[str, Any] | None:
    """Of a folder or a hub model. None for a model that was not tuned by slotbench."""
    path = Path(model, RECORD_NAME)
    if not Path(model).is_dir():
        from transformers.utils.hub import cached_file

        found = cached_file(
            model, RECORD_NAME, revision=revision, _raise_exceptions_for_missing_entries=False
        )
        path = Path(found) if found else path
    if not path.is_file():
        return None
    try:
        record = dict(json.loads(path.read_bytes()))
        is_newer = record["format"] > FORMAT
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise ServeError(f"{path} is damaged: {error}") from None
    if is_newer:
        raise ServeError(f"{path} was written by a newer slotbench. Upgrade to use it.")
    return record
