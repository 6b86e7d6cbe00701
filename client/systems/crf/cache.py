"""Trained CRFs, kept on disk by the sentences that they were trained on."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from ....server.settings import home
from ...core import Sentence
from ...digest import digest_bytes
from ...errors import InputError
from .model import VERSION, Crf

_MOST_KEPT = 200


def cached(sentences: Sequence[Sentence]) -> Crf | None:
    """A file that is damaged costs only the time to train again."""
    with suppress(OSError, InputError):
        return Crf.from_bytes(_path(sentences).read_bytes())
    return None


def keep(sentences: Sequence[Sentence], model: Crf) -> None:
    """Two processes may write at once: each moves a whole file into place, and both files are the same."""
    path = _path(sentences)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_stem(uuid4().hex)
        draft.write_bytes(model.to_bytes())
        draft.replace(path)
        for old in sorted(path.parent.glob("*.crf"), key=lambda each: each.stat().st_mtime)[:-_MOST_KEPT]:
            old.unlink()


def _path(sentences: Sequence[Sentence]) -> Path:
    content = [(each.text, [(span.start, span.end, span.label) for span in each.spans]) for each in sentences]
    return home() / "taggers" / f"{digest_bytes(json.dumps([VERSION, content]).encode()).hex()}.crf"
