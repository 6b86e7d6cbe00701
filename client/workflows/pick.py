"""`pick`: the texts most worth labelling next."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..blocking import in_background
from ..corpora.frames import Frame
from ..errors import InputError, RunInterrupted
from ..extraction.documents import Document, Texts, documents_in
from ..extraction.extractor import Extractor
from ..extraction.files import Files
from ..extraction.live import Live
from ..extraction.result import Extraction, set_aside
from ..picking.doubt import reply_doubt, tagger_doubts
from ..picking.pool import shuffled_sample
from ..picking.variety import most_useful
from ..progress import say

MOST_WEIGHED = 20_000
# A model's doubt costs a request, so it is asked of this many varied texts for each that is wanted.
_ASKED_FOR_EACH = 4


def pick(
    texts: Texts | Frame,
    count: int,
    extractor: Extractor | None = None,
    *,
    random: int = 0,
    prelabel: bool = True,
    seed: int = 0,
    column: str | None = None,
    cache: str | Path | None = None,
) -> list[Extraction]:
    """Varied texts, or those that the extractor is least sure of, with its spans. None is among its examples.

    Then come `random` more, without spans, as a fair test set. `fields` says how each was `picked`.
    """
    if min(count, random) < 0 or not count + random:
        raise InputError(f"count and random must be 0 or more, and not both 0, not {count} and {random}.")
    labelled = [each.text for each in extractor.examples] if extractor else []
    pool = shuffled_sample(documents_in(texts, column), random + max(MOST_WEIGHED, 2 * count), labelled, seed)
    if not pool:
        raise InputError(
            "There is no text to pick from" + ", but for those that are labelled." * bool(labelled)
        )
    # The test set is drawn first, so that picking takes nothing from it and nothing like it.
    test, pool = pool[:random], pool[random:]
    labelled += [each.text for each in test]
    doubts = None
    if extractor and extractor.examples and count and pool:
        pool, doubts = _weighed(pool, count, labelled, extractor, cache)
    chosen = [pool[row] for row in most_useful([each.text for each in pool], count, labelled, doubts)]
    chosen = [_marked(each, "unsure" if doubts else "varied", "train") for each in chosen]
    found = extractor.extract(chosen, cache=cache) if extractor and prelabel and chosen else _bare(chosen)
    return found + _bare([_marked(each, "random", "test") for each in test])


def pick_file(
    extractor: Extractor | None,
    files: Files,
    *,
    count: int,
    random: int,
    prelabel: bool,
    seed: int,
    labels: Sequence[str],
) -> None:
    notes: list[str] = []
    with files.writing(labels) as write:
        texts = files.documents(notes)
        picked = pick(texts, count, extractor, random=random, prelabel=prelabel, seed=seed, cache=files.cache)
        for each in picked:
            write(each)
    ways = Counter(each.fields["picked"] for each in picked)
    notes.append(f"Picked: {', '.join(f'{number:,} {way}' for way, number in ways.items()) or 'none'}.")
    if len(picked) < count + random:
        notes.append("There are no more: the rest are labelled, or are near-duplicates.")
    notes.append(
        "Picked texts are harder and odder than most, so a score on them would mislead. "
        + (
            "The random ones are a fair test set, and have no pre-labels to sway their labeller."
            if random
            else "For a fair test set, add --random N."
        )
    )
    say("\n".join(notes))
    if failed := sum(each.transient for each in picked):
        raise RunInterrupted(f"{failed:,} texts got no pre-labels. The same command tries them again.")


def _weighed(
    pool: list[Document], count: int, labelled: Sequence[str], extractor: Extractor, cache: str | Path | None
) -> tuple[list[Document], list[float] | None]:
    texts, recipe = [each.text for each in pool], extractor.recipe

    async def from_lattices(live: Live) -> list[float] | None:
        system = (await live.linker.current()).system
        tagger = system.setup.guide or system
        if tagger.guide_threshold is None:
            return None
        return await in_background(lambda: tagger_doubts(tagger, texts, extractor.split_over))

    if doubts := extractor.resident.call(from_lattices):
        return pool, doubts
    if recipe.asks_a_model:
        pool = [pool[row] for row in most_useful(texts, _ASKED_FOR_EACH * count, labelled)]
        found = extractor.extract(pool, cache=cache)
        if any(each.confidences for each in found):
            return pool, list(map(reply_doubt, found))
    say("The system gives no confidence, so the texts are picked for their variety alone.")
    return pool, None


def _marked(document: Document, way: str, split: str) -> Document:
    """`split` keeps the test set apart when the labelled file is read."""
    marks, own = {"picked": way, "split": split}, document.fields
    return replace(
        document, fields={set_aside(name, own) if name in marks else name: own[name] for name in own} | marks
    )


def _bare(documents: Sequence[Document]) -> list[Extraction]:
    return [Extraction(each.text, fields=each.fields) for each in documents]
