"""Train, dev and test: finding them in a folder, or holding them out from train."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path

from ...grammars.words import folded
from ..core import SPLIT_OVER, Sentence
from ..errors import InputError
from .copies import CopyKey
from .files import plain_name
from .readers.lines import partner
from .records import SPLIT_WORDS, SPLITS, Entry

_NOT_DATA = re.compile(
    r"[._~].*|(readme|licen[cs]e|notice|citation|changelog)\b.*|.*\.(md|py|sh|conf|cfg|ini|pdf|log|bak)|.*~"
    r"|dataset_(infos?|dict)\.json|state\.json|typesystem\.xml|thumbs\.db"
)
_GLUED = re.compile(r".*?(train|valid|dev|(?<!la)(?<!con)test)|(train|valid|dev|test)(?:set|data)")

HELD_OUT_SHARE = 0.1
MIN_DOCUMENTS = 10


def data_files(folder: Path) -> list[Path]:
    """Every data file under a folder, in a fixed order. A pair of files is listed once."""
    return [file for path in _children(folder) for file in (data_files(path) if path.is_dir() else [path])]


def find_splits(folder: Path) -> tuple[dict[str, list[Path]], list[Path]]:
    """The files or subfolders of each split, and those that belong to none. Unsplit data has only those."""
    children = _children(folder)
    found: dict[str, list[Path]] = defaultdict(list)
    others: list[Path] = []
    for path in children:
        (found[split] if (split := split_of(path)) else others).append(path)
    if not found and len(children) == 1 and children[0].is_dir():
        return find_splits(children[0])
    if not found or (
        len(found) == 1 and any(_kind(path) == _kind(next(iter(found.values()))[0]) for path in others)
    ):
        return {}, children
    for split, paths in found.items():
        # Shards and documents differ only in their numbers, or in the hash that Hugging Face adds.
        if len({re.sub(r"-[0-9a-f]{16}|\d+", "", path.name) for path in paths}) > 1:
            names = ", ".join(path.name for path in paths[:5])
            raise InputError(
                f"{folder}: {names} could each be the {split} split. Move all but one away, "
                "or name the files with --train, --dev and --test"
            )
    return {split: found[split] for split in SPLITS if split in found}, others


def split_of(path: Path) -> str | None:
    """The split that a name such as `eng.testb`, `train-00000.parquet` or `restauranttest.bio` stands for."""
    words = re.findall(r"[^\W\d_]+", path.name.lower())
    splits = {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}
    if not splits:
        splits = {SPLIT_WORDS[match[1] or match[2]] for word in words if (match := _GLUED.fullmatch(word))}
    return splits.pop() if len(splits) == 1 else None


def _kind(path: Path) -> str:
    return "/" if path.is_dir() else plain_name(path).suffix


def _children(folder: Path) -> list[Path]:
    try:
        paths = sorted(path for path in folder.iterdir() if not _NOT_DATA.fullmatch(path.name.lower()))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror})") from None
    names = {path.name for path in paths}
    if "seq.in" in names:
        return [folder / "seq.in"]  # The files beside it hold intents and vocabularies.
    return [
        path
        for path in paths
        if not (path.suffix == ".txt" and f"{path.stem}.ann" in names)
        and not ("seq.out" in path.name and partner(path).name in names)
        and not (path.suffix == ".label" and f"{path.stem}.seq.in" in names)
        and not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve()))
    ]


def are_long_documents(sentences: Sequence[Sentence]) -> bool:
    """Whether each record is a whole document: all are long, and none names a document."""
    return all(len(each.text) > SPLIT_OVER and each.document is None for each in sentences)


def few_documents(sentences: Sequence[Sentence]) -> int | None:
    """The number of documents if they are too few to hold some out, or else None. A long record is one."""
    sentences = [each for each in sentences if each.is_gold]
    names = {each.document for each in sentences} - {None}
    count = len(names) + sum(each.document is None for each in sentences)
    are_documents = names or are_long_documents(sentences)
    return count if sentences and are_documents and count < MIN_DOCUMENTS else None


def without_lone_document(entries: list[Entry]) -> list[Entry]:
    """Treats a file with no document boundary as independent sentences, and not as one document."""
    first = entries[0].sentence
    is_the_file = first.document and (first.document == first.file or first.document.endswith("#1"))
    if len(entries) == 1 or not is_the_file or any(e.sentence.document != first.document for e in entries):
        return entries
    return without_documents(entries)


def without_documents(entries: Iterable[Entry]) -> list[Entry]:
    return [each._replace(sentence=replace(each.sentence, document=None, position=None)) for each in entries]


def hold_out(
    train: Sequence[Entry], sizes: Mapping[str, int], seed: int, key: CopyKey
) -> tuple[dict[str, list[Entry]], str]:
    """Splits of about these sizes, the rest as train, and a note.

    No document is in two of them. Texts with the same `key` count as copies.
    """
    sentences = [entry.sentence for entry in train]
    if count := few_documents(sentences):
        note = f"Train has too few documents ({count}) to hold out {' and '.join(sizes)}."
        note += " Each document is scored by systems that learned from the others." * (count > 1)
        return {"train": list(train)}, note
    documents = [each.document for each in sentences]
    groups = independent_groups([key(each.text) for each in sentences], documents)
    keys = [folded(each.text) for each in sentences]
    # An interval needs at least two documents to resample.
    unit, min_groups = ("Whole documents", 2) if any(documents) else ("Single sentences", 1)
    assigned = _assign(groups, keys, sizes, seed, min_groups)
    splits: dict[str, list[Entry]] = defaultdict(list)
    for entry, split in zip(train, assigned, strict=True):
        splits[split].append(entry)
    held_out = " and ".join(f"{split} ({len(splits[split]):,})" for split in sizes if split in splits)
    lacking = " or ".join(split for split in sizes if split not in splits)
    notes = (
        [f"Held out {held_out} from {len(train):,} sentences. {unit} were drawn with seed {seed}."]
        if held_out
        else []
    )
    notes += [f"There are too few distinct sentences to hold out {lacking} from train."] if lacking else []
    return dict(splits), " ".join(notes)


def independent_groups(keys: Sequence[str], documents: Sequence[Hashable]) -> list[list[int]]:
    """The rows that must stay together: a document's, and copies of one text.

    A heading that many documents share would put them all in one group. In that case copies do not join
    documents. This is safe, because the copies of a scored text are left out of its pool.
    """
    groups = _connected(keys, documents)
    if 3 * max(map(len, groups)) <= len(keys):
        return groups
    return _connected(
        [key if each is None else None for key, each in zip(keys, documents, strict=True)], documents
    )


def _connected(keys: Sequence[Hashable], documents: Sequence[Hashable]) -> list[list[int]]:
    """Groups of rows that are connected by a shared text or a shared document."""
    parent = list(range(len(keys)))

    def root(row: int) -> int:
        while parent[row] != row:
            parent[row] = parent[parent[row]]
            row = parent[row]
        return row

    for links in (keys, documents):
        first: dict[Hashable, int] = {}
        for row, link in enumerate(links):
            if link is not None and (earlier := first.setdefault(link, row)) != row:
                parent[root(row)] = root(earlier)
    groups = defaultdict(list)
    for row in range(len(keys)):
        groups[root(row)].append(row)
    return list(groups.values())


def _assign(
    groups: list[list[int]], keys: Sequence[str], sizes: Mapping[str, int], seed: int, min_groups: int
) -> list[str]:
    """Each row's split. A hash orders the groups, so that no Python version or row order moves them."""
    groups.sort(key=lambda rows: blake2b(f"{seed} {min(keys[row] for row in rows)}".encode()).digest())
    assigned = ["train"] * len(keys)
    for split, size in sizes.items():
        taken = 0
        left: list[list[int]] = []
        for at, rows in enumerate(groups):
            is_last_of_train = not left and at == len(groups) - 1
            if taken < size and taken + len(rows) <= 1.5 * size and not is_last_of_train:
                taken += len(rows)
                for row in rows:
                    assigned[row] = split
            else:
                left.append(rows)
        while len(groups) - len(left) < min_groups and len(left) > 1:
            left.remove(smallest := min(left, key=len))
            for row in smallest:
                assigned[row] = split
        groups = left
    return assigned
