"""Moving a tool's spans onto a text with the same letters, however the tool tokenised it."""

from bisect import bisect_left

from ...grammars.mention import single_spaced
from ..core import Prediction
from .entry import Entry


def letters(text: str) -> tuple[str, ...]:
    # Folded one by one, so that the nth letter of one text is the nth of the other.
    return tuple(character.casefold() for character in text if not character.isspace())


def predictions_on(text: str, entry: Entry) -> list[Prediction]:
    own = entry.sentence.text
    ours, theirs = ([at for at, c in enumerate(each) if not c.isspace()] for each in (text, own))
    found = []
    for span in entry.sentence.spans:
        if (first := bisect_left(theirs, span.start)) < (last := bisect_left(theirs, span.end)):
            start, end = ours[first], ours[last - 1] + 1
            confidence = (entry.confidences or {}).get(span)
            found.append(Prediction(span.label, single_spaced(text[start:end]), start, end, confidence))
    return found + [Prediction(label, value) for label, value in entry.unplaced]
