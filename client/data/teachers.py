"""What the teacher of silver data had learned from. Its student is never scored on those sentences.

A teacher passes on some of what it memorised, so a student's score on them would be too high. Each silver
record names them in `teacher_saw`, a digest of their `text_id`s. The list itself is too long to repeat in
every record, so it is kept in slotbench's home folder.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from tempfile import NamedTemporaryFile

from ...server.settings import home, private_folder
from ..core import SPLIT_OVER, Corpus, Sentence
from ..digest import short_id, text_id
from ..errors import InputError
from .origin import learnable
from .windows import training_windows

_FOLDER = "teachers"
_NAME = re.compile(r"texts-[0-9a-f]{12}")


def remember(text_ids: Collection[str]) -> str | None:
    """Stores the list, and returns its name. None for a teacher that saw nothing."""
    if not text_ids:
        return None
    path = home() / _FOLDER / _name_of(text_ids)
    with suppress(OSError):  # A service may run with a read-only home.
        if not path.exists():
            with NamedTemporaryFile("w", dir=private_folder(_FOLDER), delete=False) as draft:
                draft.write("\n".join(sorted(text_ids)))
            Path(draft.name).replace(path)
    return path.name


def seen_by_teachers(sentences: Iterable[Sentence], corpus: Corpus | None = None) -> set[str]:
    """The `text_id` of every sentence that a teacher of these had learned from.

    With the `corpus` that their student will be scored on, a teacher whose list is missing is an error.
    """
    seen = set[str]()
    for name in _teachers(sentences):
        recalled = _recall(name, corpus)
        if recalled is None and corpus is not None:
            raise InputError(
                f"The teacher of some silver data may have learned from scored sentences of {corpus.name}: "
                f"the list of what it saw is not on this machine. Copy it to {home() / _FOLDER / name} from "
                "slotbench's home folder on the machine that labelled the data. If you know that it saw none "
                "of them, delete `teacher_saw` from the silver records."
            )
        seen |= recalled or set()
    return seen


def was_seen(sentence: Sentence, seen: Collection[str], split_over: int | None) -> bool:
    """Whether `seen` has the text, or all the windows that a long text is trained on."""
    if text_id(sentence.text) in seen:
        return True
    parts = _parts([sentence], split_over)
    return len(parts) > 1 and all(part in seen for part in parts)


def _teachers(sentences: Iterable[Sentence]) -> list[str]:
    names = {each.teacher_saw for each in sentences if each.labelled_by == "model"}
    return sorted(name for name in names if name and _NAME.fullmatch(name))


def _recall(name: str, corpus: Corpus | None) -> set[str] | None:
    with suppress(OSError, UnicodeError):
        if _name_of(stored := set((home() / _FOLDER / name).read_text().split())) == name:
            return stored
    if corpus is None:
        return None
    # On another machine, the digest still shows whether the teacher learned from whole splits of this corpus.
    splits = [
        _parts([each for each in learnable(split) if each.teacher_saw != name], corpus.split_over)
        for split in corpus.splits.values()
    ]
    unions = (
        set[str]().union(*some) for size in range(len(splits)) for some in combinations(splits, size + 1)
    )
    return next((each for each in unions if _name_of(each) == name), None)


def _parts(sentences: Sequence[Sentence], split_over: int | None) -> set[str]:
    limit = split_over or SPLIT_OVER
    return {text_id(part.text) for each in sentences for part in training_windows(each, limit)}


def _name_of(text_ids: Collection[str]) -> str:
    return f"texts-{short_id(sorted(text_ids))}"
