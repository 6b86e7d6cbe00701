"""One sentence from each text that several annotators labelled, so that none is counted twice."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from ..core import Sentence
from .entry import Entry


def merge_annotators(files: Sequence[list[Entry]]) -> tuple[list[Entry], list[str]]:
    """The entries of all the files, and notes.

    A text is known again by its record's id, or else by its place in a file with all the same texts.
    """
    if len(files) == 1 and all(entry.id is None for entry in files[0]):
        return files[0], []
    versions: dict[Hashable, list[Entry]] = defaultdict(list)
    contents: dict[tuple[str, ...], int] = {}
    for entries in files:
        content = contents.setdefault(tuple(entry.sentence.text for entry in entries), len(contents))
        repeats: Counter[Hashable] = Counter()
        # Where an id has several texts, it is that of a document or a dialogue.
        ids_are_of_texts = len({(e.id, e.split, e.sentence.text) for e in entries}) == len(
            {(e.id, e.split) for e in entries}
        )
        for entry in entries:
            text = (content if entry.id is None else entry.id, entry.sentence.text, entry.split)
            # One annotator's repeats are sentences of their own.
            is_version = entry.partial or (ids_are_of_texts and entry.id and not entry.annotator)
            versions[text, repeats[text, entry.annotator]].append(entry)
            repeats[text, entry.annotator] += not is_version
    shared = [group for group in versions.values() if len(group) > 1 and not group[0].partial]
    disputed = [group for group in shared if len({entry.sentence for entry in group}) > 1]
    notes = [f"Texts that several annotators labelled were read once ({len(shared):,})."] * bool(shared)
    if disputed:
        first = disputed[0][-1]
        notes.append(
            f"The annotators disagree on {len(disputed):,} of them, first at {first.place}: "
            "of the versions with spans the most common was read, or else the last."
        )
    return [_chosen(group) for group in versions.values()], notes


def _chosen(versions: list[Entry]) -> Entry:
    if len(versions) == 1:
        return versions[0]
    if versions[0].partial:
        spans = {span for entry in versions for span in entry.sentence.spans}
        return replace(versions[0], sentence=Sentence(versions[0].sentence.text, tuple(sorted(spans))))
    # doccano gives each annotator every text, and no spans on those that were left to others.
    votes = Counter(entry.sentence for entry in versions if entry.sentence.spans)
    return max(reversed(versions), key=lambda entry: votes[entry.sentence])
