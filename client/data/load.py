"""From a name, a folder or files to a corpus with train, dev and test."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from ...grammars.words import folded
from ..core import SPLIT_OVER, Corpus, Task
from ..errors import InputError
from ..rules import NO_RULES, Rules, joined
from .copies import CopyKey, copy_key
from .files import plain_name
from .frames import InMemory, Table, as_source, by_split, is_frame
from .named import CATALOG, UNSPLIT, named_files, named_roots, terms_of
from .options import NO_GROUPS, ReadOptions
from .origin import origin_notes
from .reading import DEFAULTS, cut_if_asked, read_paths
from .records import SPLIT_WORDS, SPLITS, Entry
from .segments import crossing_notes, in_sentences
from .splits import HELD_OUT_SHARE, find_splits, hold_out, split_of, without_documents, without_lone_document

_NAMED_SEED = 0
_MAX_LISTED = 10

_ENTITY_LABELS = {"per", "person", "loc", "location", "org", "organization", "organisation", "misc"}


@dataclass(frozen=True)
class LoadedSplits:
    """Entries by split, or under UNSPLIT if the data has no splits."""

    splits: dict[str, list[Entry]]
    notes: list[str]
    rules: Rules = NO_RULES
    held_out: tuple[str, ...] = ()

    def with_unsplit_as(self, name: str) -> "LoadedSplits":
        return replace(
            self, splits={name if split == UNSPLIT else split: each for split, each in self.splits.items()}
        )

    def completed(
        self,
        seed: int,
        *,
        dev_size: int | None = None,
        skipped: Collection[str] = (),
        key: CopyKey = copy_key,
    ) -> "LoadedSplits":
        """With a missing test and dev held out from train."""
        missing = [split for split in ("test", "dev") if split not in self.splits and split not in skipped]
        if "train" not in self.splits or not missing:
            return self
        gold = [entry for entry in self.splits["train"] if entry.sentence.is_gold]
        if not gold:
            return self
        share = max(1, round(HELD_OUT_SHARE * len(gold)))
        sizes = {split: min(dev_size or share, share) if split == "dev" else share for split in missing}
        held_out, note = hold_out(gold, sizes, seed, key)
        split_of_document = {each.sentence.document: name for name in held_out for each in held_out[name]}
        for entry in self.splits["train"]:
            if not entry.sentence.is_gold:
                document = entry.sentence.document
                held_out[split_of_document.get(document, "train") if document else "train"].append(entry)
        return replace(
            self, splits=self.splits | held_out, notes=[*self.notes, note], held_out=tuple(missing)
        )

    def with_documents(self, reading: ReadOptions) -> "LoadedSplits":
        """With only the documents that splits, folds and the bootstrap must keep whole."""
        if reading.group_column != NO_GROUPS:
            return replace(self, splits={name: without_lone_document(e) for name, e in self.splits.items()})
        splits = {
            name: without_documents(in_sentences(each, every_record=len(each) == 1))
            for name, each in self.splits.items()
        }
        cut = (e for each in self.splits.values() for e in each if e.whole_document or len(each) == 1)
        return replace(self, splits=splits, notes=[*self.notes, *crossing_notes(cut)])

    def require(self, split: str, source: object) -> list[Entry]:
        if split not in self.splits:
            raise InputError(f"{source} has no {split} split, only {' and '.join(self.splits)}")
        return self.splits[split]


def is_name(source: object) -> bool:
    """`atis` is always the named corpus. A folder of that name is written `./atis`."""
    return isinstance(source, str) and source in CATALOG


def read_source(
    source: str | Path | Table, reading: ReadOptions, replaced: Collection[str] = ()
) -> LoadedSplits:
    """A named corpus with its fixed splits, or a path with those that it has."""
    if isinstance(source, Table):
        return read_splits({UNSPLIT: [source]}, reading)
    if is_name(source):
        return _read_named(str(source), reading, replaced)
    path = Path(source).expanduser()
    if not path.exists() and str(path) != "-":
        close = get_close_matches(str(source).lower(), CATALOG, 1)
        hint = f"Did you mean {close[0]}?" if close else "`client data` lists the names."
        raise InputError(f"{source}: there is no such file, folder or named corpus. {hint}")
    files, others = find_splits(path) if path.is_dir() else ({}, [])
    if not files:
        return read_splits({UNSPLIT: [path]}, reading)
    loaded = read_splits({split: paths for split, paths in files.items() if split not in replaced}, reading)
    if others:
        names = ", ".join(other.name for other in others[:_MAX_LISTED])
        return replace(
            loaded,
            notes=[*loaded.notes, f"Not read, because their names do not say train, dev or test: {names}."],
        )
    return loaded


def read_splits(
    files: Mapping[str, Sequence[Path | Table]], options: ReadOptions, roots: Sequence[Path] = ()
) -> LoadedSplits:
    splits: dict[str, list[Entry]] = {}
    notes: list[str] = []
    skipped: list[str] = []
    rules = []
    for split, paths in files.items():
        found = read_paths(paths, options, roots)
        notes += found.notes
        skipped += found.skipped
        rules.append(found.rules)
        stated = {entry.sentence.split for entry in found.entries}
        if split == UNSPLIT and None in stated and stated & {"dev", "test"}:
            # A folder may hold a round of `pick`, with its test set, beside other labelled files.
            notes.append("Records that state no split were read as train.")
            for entry in found.entries:
                splits.setdefault(entry.sentence.split or "train", []).append(entry)
            continue
        if None in stated or len(stated) == 1:
            splits[split] = found.entries
            continue
        if split != UNSPLIT:
            if split not in stated:
                raise InputError(f"{paths[0]}: each row states its split, and none is in {split}")
            notes.append(f"{paths[0].name} holds several splits: only its {split} rows were read as {split}.")
        for name in SPLITS:
            if name in stated and split in (name, UNSPLIT):
                splits[name] = [entry for entry in found.entries if entry.sentence.split == name]
    if len(notes) > _MAX_LISTED:
        notes[_MAX_LISTED:] = [f"There are {len(notes) - _MAX_LISTED} more such notes on other files."]
    return LoadedSplits(splits, notes + skipped, joined(rules))


def _read_named(name: str, reading: ReadOptions, replaced: Collection[str]) -> LoadedSplits:
    named = CATALOG[name]
    files, file_notes = named_files(name, replaced)
    notes = [terms_of(name), *named.notes, *file_notes]
    if name == "media":
        loaded = read_splits(files, reading, named_roots())
        notes += loaded.notes
    else:
        # These files have a known layout, so the user's reading options and the readers' notes do not apply.
        kept = reading.keep_labels or named.reading.keep_labels
        known = replace(named.reading, keep_labels=kept, label_names=reading.label_names, trust_labels=True)
        loaded = read_splits(files, known, named_roots())
    skipped = [split for split in replaced if split in named.files and split not in files]
    whole = LoadedSplits(loaded.splits, notes).with_unsplit_as("train")
    # Published scores rest on these splits, so they are fixed, and keep their own definition of a copy.
    fixed = whole.completed(_NAMED_SEED, dev_size=named.dev_size, skipped=skipped, key=folded)
    return replace(fixed, held_out=())


def load_corpus(
    source: str | Path | InMemory | Mapping[str, InMemory] | None = None,
    *,
    train: Path | InMemory | None = None,
    dev: Path | InMemory | None = None,
    test: Path | InMemory | None = None,
    reading: ReadOptions = DEFAULTS,
    seed: int = 0,
) -> Corpus:
    """Read a named corpus, a folder or a file. `train`, `dev` and `test` add to its splits or replace them.

    A missing dev or test is held out from train by `seed`; a named corpus has the same splits for every seed.
    A document stays one record, even with `cut_sentences`: it is scored as `extract` would label it.
    A frame (polars, pandas or a Hugging Face dataset) or a list of objects may stand for a file, and a
    mapping of them, such as a DatasetDict, for a folder.
    """
    files = {split: each for split, each in zip(SPLITS, (train, dev, test), strict=True) if each is not None}
    if isinstance(source, Mapping):
        files = by_split(source) | files
        source = None
    given = {
        split: as_source(each, f"{split} {'frame' if is_frame(each) else 'list'}")
        for split, each in files.items()
    }
    return _load(source if isinstance(source, str | None) else as_source(source), given, reading, seed)


def _load(
    source: str | Path | Table | None, given: Mapping[str, Path | Table], reading: ReadOptions, seed: int
) -> Corpus:
    own = read_splits({split: [path] for split, path in given.items()}, reading)
    if source is None:
        if not given:
            raise InputError("name a corpus, a folder or a file, or give train, dev or test files")
        return _corpus(
            _name(list(given.values())[-1]), None, own.with_documents(reading).completed(seed), reading
        )
    base = read_source(source, reading, replaced=given)
    notes = base.notes + own.notes + [f"The {split} split is {path.name}." for split, path in given.items()]
    if UNSPLIT in base.splits:
        vacant = next((split for split in ("train", "test", "dev") if split not in given), None)
        if vacant is None:
            raise InputError(
                f"{source} would not be used: train, dev and test are all given. Leave one of the four out"
            )
        base = base.with_unsplit_as(vacant)
        notes += [f"The {vacant} split is {Path(str(source)).name}."] if given else []
    name = "+".join(map(_name, [source, *given.values()]))
    loaded = LoadedSplits(base.splits | own.splits, notes, joined([base.rules, own.rules]))
    return _corpus(name, source, loaded.with_documents(reading).completed(seed), reading)


def load_as_found(source: str | Path, reading: ReadOptions, seed: int, needed: str | None = None) -> Corpus:
    """Like `load_corpus`, but data without splits stays whole, unless one of its splits is `needed`."""
    loaded = read_source(source, reading)
    own_split = split_of(Path(source))
    if UNSPLIT in loaded.splits and needed in (None, own_split):
        loaded = loaded.with_unsplit_as(own_split or UNSPLIT)
    else:
        loaded = loaded.with_unsplit_as("train").with_documents(reading).completed(seed)
    if needed:
        loaded.require(needed, source)
    if reading.cut_sentences:  # After the splits are made, so that they are those of `load_corpus`.
        notes = crossing_notes(entry for each in loaded.splits.values() for entry in each)
        splits = {name: cut_if_asked(each, reading) for name, each in loaded.splits.items()}
        loaded = replace(loaded, splits=splits, notes=[*loaded.notes, *notes])
    return _corpus(_name(source), source, loaded, reading)


def read_split(
    source: str | Path | Table, split: str | None, reading: ReadOptions
) -> tuple[list[Entry], list[str]]:
    """One split, test by default, or all of data that has no splits. With the notes on it."""
    loaded = read_source(source, reading)
    return loaded.splits.get(UNSPLIT) or loaded.require(split or "test", source), loaded.notes


def read_predictions(
    source: str | Path | Table, split: str | None, reading: ReadOptions
) -> tuple[list[Entry], list[str]]:
    """Like `read_split`, for a system's output: every text is kept, so that it lines up with gold."""
    return read_split(source, split, replace(reading, as_predictions=True))


def _corpus(name: str, source: object, loaded: LoadedSplits, reading: ReadOptions) -> Corpus:
    order = [split for split in (*SPLITS, UNSPLIT) if split in loaded.splits]
    splits = {split: [entry.sentence for entry in loaded.splits[split]] for split in order}
    labels = {span.label for split in order for sentence in splits[split] for span in sentence.spans}
    if absent := [
        label for label in reading.keep_labels if reading.new_names.get(label, label) not in labels
    ]:
        raise InputError(f"{name} has no span labelled {', '.join(absent)}, which --keep-labels names")
    notes = [*loaded.notes, *origin_notes(splits)]
    if reading.keep_labels:
        notes.append(f"Only spans labelled {', '.join(reading.keep_labels)} were kept.")
    if unused := [old for old, new in reading.new_names.items() if new not in labels]:
        notes.append(f"No span is labelled {', '.join(unused)}, which --label-names names.")
    if alike := _alike(labels):
        notes.append(f"Some labels differ only in letter case or Unicode form: {', '.join(alike)}.")
    task = reading.task or (CATALOG[str(source)].task if is_name(source) else _likely_task(labels))
    # A corpus that is published as sentences is scored on whole sentences, however long.
    is_named = name == source and is_name(source)
    as_published = is_named and not CATALOG[name].whole_documents
    split_over = None if as_published else SPLIT_OVER
    return Corpus(
        name,
        splits,
        task,
        tuple(notes),
        split_over=split_over,
        rules=loaded.rules,
        held_out=loaded.held_out,
        near_copies=not is_named,
    )


def _alike(labels: Collection[str]) -> list[str]:
    plain = {label: unicodedata.normalize("NFKC", label).casefold() for label in labels}
    counts = Counter(plain.values())
    return sorted(label for label in labels if counts[plain[label]] > 1)


def _likely_task(labels: Collection[str]) -> Task:
    """From the labels alone, so that the same data gets the same prompt in any layout."""
    entity_like = sum(label.isupper() or label.lower() in _ENTITY_LABELS for label in labels)
    return "entities" if 2 * entity_like >= len(labels) else "both"


def _name(source: str | Path | Table) -> str:
    """The corpus's name. A file that is named after its split gets its folder too, as in `atis/test`."""
    if isinstance(source, Table):
        return Table.name
    if is_name(source) or str(source) == "-":
        return str(source)
    path = Path(source).expanduser().absolute()
    if path.is_dir():
        return path.resolve().name
    stem = path.name[: len(plain_name(path).stem)]
    return f"{path.parent.name}/{stem}" if stem.lower() in (*SPLIT_WORDS, "seq") else stem
