"""`pick`: active learning, which chooses the texts most worth labelling next."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path

from ...grammars.words import folded, folded_words
from ..data.frames import Frame
from ..data.windows import sentence_ranges
from ..digest import digest
from ..errors import InputError, RunInterrupted
from ..extraction.documents import Document, Texts, documents_in
from ..extraction.extractor import Extractor
from ..extraction.failures import is_answered
from ..extraction.files import Files
from ..extraction.result import Extraction, unlabelled, unused_name
from ..progress import counted, say
from ..systems.system import System

MAX_CANDIDATES = 20_000
# A language model's uncertainty costs a request, so it sees only this many candidates for each pick.
_CANDIDATES_PER_PICK = 4

_MIN_PROBABILITY = 0.02
# Among texts without any uncertainty, variety still decides.
_MIN_UNCERTAINTY = 0.01

# These are not tuned. A term keeps this share of its weight each time that a chosen text holds it.
_DECAY = 0.5
_LENGTH_POWER = 0.5
_DIVERSITY_POWER = 0.5

_NEAR_DUPLICATE = 0.7
"""Two texts are near-duplicates if they share this much of their terms (Jaccard similarity)."""
_DIGITS = re.compile(r"\d+")
Terms = frozenset[str]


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
    """Chooses `count` texts to label next, as `client pick` does.

    Without an extractor, it picks varied texts. With one, it picks those that the extractor is least sure of,
    skips the extractor's own examples, and adds the predicted spans if `prelabel` is true. Then come `random`
    texts without spans, as an unbiased test set. `fields["picked"]` says how each text was chosen.
    """
    if min(count, random) < 0 or not count + random:
        raise InputError(f"--count and --random cannot be negative or both 0. They are {count} and {random}.")
    labelled = [each.text for each in extractor.examples if each.is_gold] if extractor else []
    pool = shuffled_sample(
        documents_in(texts, column), random + max(MAX_CANDIDATES, 2 * count), labelled, seed
    )
    if not pool:
        reason = ": all of them are already labelled" * bool(labelled)
        raise InputError(f"There is no text to pick from{reason}.")
    # The test set is drawn first, so that picking takes nothing from it and nothing like it.
    test, pool = pool[:random], pool[random:]
    labelled += [each.text for each in test]
    uncertainties = None
    if extractor and extractor.examples and count and pool:
        pool, uncertainties = _with_uncertainty(pool, count, labelled, extractor, cache)
    chosen = [pool[row] for row in most_useful([each.text for each in pool], count, labelled, uncertainties)]
    chosen = [_marked(each, "unsure" if uncertainties else "varied", "train") for each in chosen]
    found = (
        extractor.extract(chosen, cache=cache) if extractor and prelabel and chosen else _unlabelled(chosen)
    )
    return found + _unlabelled([_marked(each, "random", "test") for each in test])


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
    with files.writing(labels, "round") as write:
        texts = files.documents(notes)
        picked = pick(texts, count, extractor, random=random, prelabel=prelabel, seed=seed, cache=files.cache)
        for each in picked:
            write(each)
    ways = Counter(each.fields["picked"] for each in picked)
    notes.append(f"Picked: {', '.join(f'{number:,} {way}' for way, number in ways.items()) or 'none'}.")
    if len(picked) < count + random:
        notes.append("No more texts could be picked. The rest are already labelled, or are near-duplicates.")
    notes.append(
        "The picked texts are for training. They are not typical, so a score on them would mislead. "
        + (
            "The random texts are a fair test set. Suggested spans would bias it, so it has none."
            if random
            else "For a fair test set, add --random N."
        )
    )
    say("\n".join(notes))
    asked = [each for each in picked if each.labelled_by == "model"]
    if failed := sum(each.transient for each in asked) if any(map(is_answered, asked)) else len(asked):
        raise RunInterrupted(f"{counted(failed, 'texts')} got no pre-labels. The same command tries again.")


def _with_uncertainty(
    pool: list[Document], count: int, labelled: Sequence[str], extractor: Extractor, cache: str | Path | None
) -> tuple[list[Document], list[float] | None]:
    """The candidates, and how unsure the extractor is of each. None if it gives no confidences."""
    texts, session = [each.text for each in pool], extractor.session
    ready = session.run(session.connection.ready())
    tagger = ready.system.spec.guide or ready.system
    if tagger.guide_threshold is not None:
        return pool, tagger_uncertainties(tagger, texts, extractor.split_over)
    if ready.backend or tagger.external:
        pool = [pool[row] for row in most_useful(texts, _CANDIDATES_PER_PICK * count, labelled)]
        found = extractor.extract(pool, cache=cache)
        if any(each.confidences for each in found):
            return pool, list(map(reply_uncertainty, found))
    say("The system gives no confidence, so the texts are picked for their variety alone.")
    return pool, None


def _marked(document: Document, way: str, split: str) -> Document:
    """`split` keeps the test set apart when the labelled file is read."""
    marks, fields = {"picked": way, "split": split}, document.fields
    return replace(
        document,
        fields={unused_name(name, fields) if name in marks else name: fields[name] for name in fields}
        | marks,
    )


def _unlabelled(documents: Sequence[Document]) -> list[Extraction]:
    return [unlabelled(each) for each in documents]


def shuffled_sample(
    documents: Iterable[Document], size: int, labelled: Iterable[str], seed: int
) -> list[Document]:
    """Distinct, unlabelled texts, in bounded memory. A seeded hash orders them, whatever the file's order."""
    known = {"", *map(folded, labelled)}
    kept: dict[bytes, Document] = {}
    for document in documents:
        if (text := folded(document.text)) not in known:
            kept.setdefault(digest([seed, text]), document)
            if len(kept) > 2 * size:
                kept = {key: kept[key] for key in heapq.nsmallest(size, kept)}
    return [kept[key] for key in sorted(kept)[:size]]


def tagger_uncertainties(tagger: System, texts: Sequence[str], split_over: int) -> list[float]:
    """The expected number of errors in each text, from the marginals of its candidate spans."""
    uncertainties = [_MIN_UNCERTAINTY] * len(texts)
    segments = [
        (row, text[start:end])
        for row, text in enumerate(texts)
        for start, end in sentence_ranges(text, split_over)
    ]
    lattices = tagger.lattices([part for _, part in segments], _MIN_PROBABILITY)
    for (row, _), lattice in zip(segments, lattices, strict=True):
        best = set(lattice.best)
        uncertainties[row] += sum(
            max(0, 1 - probability) if span in best else probability
            for span, probability in lattice.probabilities.items()
            if span.label
        )
    return uncertainties


def reply_uncertainty(found: Extraction) -> float:
    return (
        _MIN_UNCERTAINTY
        + sum(1 - probability for probability in found.confidences.values())
        + len(found.unplaced)
    )


def most_useful(
    texts: Sequence[str], count: int, labelled: Iterable[str], uncertainties: Sequence[float] | None = None
) -> list[int]:
    """The rows to pick, best first.

    A text gains from terms that are frequent in the pool and not yet labelled, and from its uncertainty.
    """
    terms, taken = list(map(_terms, texts)), list(map(_terms, labelled))
    seen = Counter(chain.from_iterable(taken))
    weights = {
        term: math.log1p(frequency) * _DECAY ** seen[term]
        for term, frequency in Counter(chain.from_iterable(terms)).items()
    }

    def gain(row: int) -> float:
        # A longer text takes longer to label.
        cost = len(terms[row]) ** _LENGTH_POWER or 1
        variety = math.fsum(map(weights.__getitem__, terms[row])) / cost
        return float(
            variety if uncertainties is None else variety**_DIVERSITY_POWER * uncertainties[row] / cost
        )

    # A gain can only fall, so only the best need be worked out again.
    queue, chosen = sorted((-gain(row), row) for row in range(len(texts))), list[int]()
    while queue and len(chosen) < count:
        _, row = heapq.heappop(queue)
        if queue and (now := (-gain(row), row)) > queue[0]:
            heapq.heappush(queue, now)
        elif not any(_are_near_duplicates(terms[row], other) for other in taken):
            chosen.append(row)
            taken.append(terms[row])
            weights.update((term, weights[term] * _DECAY) for term in terms[row])
    return chosen


def _terms(text: str) -> Terms:
    """Words and pairs of words. Texts that differ only in numbers or punctuation have the same."""
    words = folded_words(_DIGITS.sub("0", text))
    words = [word for word in words if word[0].isalnum()] or words
    return frozenset([*words, *map(" ".join, pairwise(words))])


def _are_near_duplicates(one: Terms, other: Terms) -> bool:
    shared = len(one & other)
    return shared >= _NEAR_DUPLICATE * (len(one) + len(other) - shared)
