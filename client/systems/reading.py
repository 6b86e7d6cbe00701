"""From raw replies to predictions. A better reader reaches old runs, at no cost in inference."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...grammars import FORMATS, Format
from ...grammars.json_list import JsonObject
from ...grammars.placing import Placer
from ...grammars.words import folded
from ..backends.messages import Reply
from ..config.recipe import Recipe
from ..core import Prediction
from .answers import Answer, Outcome
from .confidence import with_confidences

JSON_OBJECT = JsonObject()


def reply_format(name: str) -> Format | None:
    """None for a format that is no longer registered."""
    return JSON_OBJECT if name == JSON_OBJECT.name else FORMATS.get(name)


@dataclass(frozen=True)
class ReplyReader:
    recipe: Recipe
    format: Format
    labels: tuple[str, ...]
    repeated_labels: Collection[str] = ()
    """Labels whose value is marked wherever it stands, though a reply lists it once."""

    def read(self, answer: Answer, sentence: Placer, outcome: Outcome) -> list[Prediction]:
        """Notes what was wrong with the replies in `outcome`."""
        # A free reply that did not fit is followed by the constrained one, which counts.
        exchanges = (
            answer.exchanges[-1:]
            if self.recipe.reuse_valid and not self.format.per_label
            else answer.exchanges
        )
        readings = [
            self._read_one(reply, self.labels if label is None else (label,), sentence, outcome)
            for _, label, replies in exchanges
            for reply in replies
        ]
        found = (
            _voted(readings, self.recipe.votes) if self.recipe.votes > 1 else [p for r in readings for p in r]
        )
        if answer.candidates:
            return _on_candidates(found, answer.candidates)
        return [*found, *self._repeats(found, sentence)]

    def _read_one(
        self, reply: Reply, labels: Sequence[str], sentence: Placer, outcome: Outcome
    ) -> list[Prediction]:
        outcome.valid &= reply.outcome == "finished" and self.format.is_valid(reply.text, labels)
        outcome.truncated |= reply.outcome == "truncated"
        if reply.outcome == "rejected":
            outcome.refusal = reply.text
            return []
        placed = self.format.read(reply.text, sentence, labels, truncated=reply.outcome == "truncated")
        found = [Prediction(*mention, *(offsets or (None, None))) for mention, offsets in placed]
        return with_confidences(found, reply.logprobs) if reply.logprobs else found

    def _repeats(self, found: Sequence[Prediction], sentence: Placer) -> Iterator[Prediction]:
        taken = [(each.start, each.end) for each in found if each.start is not None and each.end is not None]
        for each in found:
            if each.label in self.repeated_labels:
                for start, end in sentence.occurrences(each.value):
                    free = not any(start < last and first < end for first, last in taken)
                    if free and sentence.text[start:end] == each.value:
                        taken.append((start, end))
                        yield each._replace(start=start, end=end)


def outcome_of(
    text: str, answers: Iterable[Answer], reader: ReplyReader | None, placer: Callable[[str], Placer] = Placer
) -> Outcome:
    outcome = Outcome()
    for answer in answers:
        found = answer.predictions
        if answer.exchanges and reader:
            found = reader.read(answer, placer(text[answer.start : answer.end]), outcome)
        outcome.add(found or (), answer.start)
    return outcome


def _voted(readings: Sequence[Sequence[Prediction]], votes: int) -> list[Prediction]:
    """The spans that more than half of the replies hold, with their share as confidence."""
    holders = Counter(
        span for found in readings for span in dict.fromkeys(p._replace(confidence=None) for p in found)
    )
    return [
        span._replace(confidence=min(1, count / votes))
        for span, count in holders.items()
        if 2 * count > votes
    ]


def _on_candidates(found: Sequence[Prediction], candidates: Sequence[Prediction]) -> list[Prediction]:
    """A value that occurs twice goes where the guide has it, the likeliest place first."""
    places = defaultdict(list)
    for candidate in sorted(candidates, key=lambda each: -(each.confidence or 0)):
        places[candidate.label, folded(candidate.value)].append(candidate)
    placed = []
    for each in found:
        if options := places[each.label, folded(each.value)]:
            place = options.pop(0)
            each = place if each.confidence is None else place._replace(confidence=each.confidence)
        placed.append(each)
    return placed
