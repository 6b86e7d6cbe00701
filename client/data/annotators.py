"""Reading a text once when several annotators have labelled it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from .records import Entry


def merge_annotators(files: Sequence[list[Entry]]) -> tuple[list[Entry], list[str]]:
    """The entries of all the files, with one version of each text, and notes.

    Two records are versions of one text if they have the same id and text. Records without ids are matched
    by their position, in files that hold exactly the same texts.
    """
    if len(files) == 1 and all(entry.task_id is None for entry in files[0]):
        return files[0], []
    versions: dict[Hashable, list[Entry]] = defaultdict(list)
    contents: dict[tuple[str, ...], int] = {}
    for entries in files:
        content = contents.setdefault(tuple(entry.sentence.text for entry in entries), len(contents))
        repeats: Counter[Hashable] = Counter()
        # If one id has several texts, the ids name documents or dialogues.
        ids_are_of_texts = len({(e.task_id, e.sentence.split, e.sentence.text) for e in entries}) == len(
            {(e.task_id, e.sentence.split) for e in entries}
        )
        for entry in entries:
            text = (
                content if entry.task_id is None else entry.task_id,
                entry.sentence.text,
                entry.sentence.split,
                _stated_document(entry),
            )
            # A text that one annotator has twice counts as two sentences.
            is_version = entry.partial or (ids_are_of_texts and entry.task_id and not entry.annotator)
            versions[text, repeats[text, entry.annotator]].append(entry)
            repeats[text, entry.annotator] += not is_version
    groups = list(map(_most_trusted, versions.values()))
    shared = [group for group in groups if len(group) > 1 and not group[0].partial]
    disputed = [group for group in shared if len({entry.sentence for entry in group}) > 1]
    notes = [f"Texts that several annotators labelled were read once ({len(shared):,})."] * bool(shared)
    if disputed:
        first = disputed[0][-1]
        notes.append(
            f"The annotators disagree on {len(disputed):,} of them, first at {first.place}. "
            "The most common version that has spans was read, and in a tie the last one."
        )
    return [_majority_version(group) for group in groups], notes


def _most_trusted(versions: list[Entry]) -> list[Entry]:
    """A person's labels outrank a model's, and a complete answer outranks a partial one."""

    def rank(entry: Entry) -> tuple[bool, bool, bool]:
        return entry.sentence.is_gold, entry.sentence.labelled_by != "nobody", not entry.partial

    best = max(map(rank, versions))
    return [entry for entry in versions if rank(entry) == best]


def _stated_document(entry: Entry) -> str | None:
    """The document that the record names. A name made from the path would differ between annotators."""
    document = entry.sentence.document
    return document if document and not document.startswith(str(entry.sentence.file)) else None


def _majority_version(versions: list[Entry]) -> Entry:
    if len(versions) == 1:
        return versions[0]
    if versions[0].partial:
        spans = {span for entry in versions for span in entry.sentence.spans}
        return versions[0]._replace(sentence=replace(versions[0].sentence, spans=tuple(sorted(spans))))
    # doccano gives each annotator every text, and no spans on those that were left to others.
    votes = Counter(entry.sentence for entry in versions if entry.sentence.spans)
    return max(reversed(versions), key=lambda entry: votes[entry.sentence])
