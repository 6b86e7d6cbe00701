"""From raw replies to predictions. A better reader reaches old runs, at no cost in inference."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...grammars import Format
from ...grammars.own import failure_in
from ...grammars.placing import Placer
from ...grammars.words import folded
from ..backends.messages import Reply
from ..config.recipe import Recipe
from ..core import Prediction
from ..errors import InputError
from .answers import Answer, Outcome
from .confidence import with_confidences


@dataclass(frozen=True)
class ReplyReader:
    recipe: Recipe
    format: Format
    labels: tuple[str, ...]
    repeated_labels: Collection[str] = ()
    """Labels whose value is marked wherever it stands, though a reply lists it once."""

    def read(self, answer: Answer, sentence: Placer, outcome: Outcome) -> list[Prediction]:
        """Notes what was wrong with the replies in `outcome`."""
        by_label: dict[str | None, list[Reply]] = {}
        for _, label, own in answer.exchanges:
            by_label.setdefault(label, []).extend(own)
        # A reply that did not fit its grammar, or ran out while reasoning, is followed by one that counts.
        replies = [
            (reply, self.labels if label is None else (label,))
            for label, own in by_label.items()
            for reply in own[-self.recipe.votes :]
        ]
        try:
            readings = [self._read_one(reply, labels, sentence, outcome) for reply, labels in replies]
        except Exception as error:
            if self.format.file:
                raise InputError(f"{failure_in(self.format.file, error)}. The replies are kept.") from error
            raise
        votes, faults = self.recipe.votes, [fault for _, fault in readings if fault]
        # Votes that give no answer do no harm while the others can make a majority.
        if 2 * len(faults) >= votes:
            outcome.fault = outcome.fault or faults[0]
        lists = [found for found, _ in readings]
        found = _voted(lists, votes) if votes > 1 else [each for found in lists for each in found]
        if answer.candidates:
            return _on_candidates(found, answer.candidates, self.format.copies_the_sentence)
        return found if self.format.copies_the_sentence else [*found, *self._repeats(found, sentence)]

    def with_reading(self, answer: Answer, text: str) -> Answer:
        """So that it can be scored where a user's own format is not at hand."""
        if not answer.exchanges:
            return answer
        noted = Outcome()
        found = self.read(answer, Placer(text[answer.start : answer.end]), noted)
        return answer._replace(
            predictions=found, notes=(noted.valid, noted.truncated, noted.refusal, noted.fault)
        )

    def _read_one(
        self, reply: Reply, labels: Sequence[str], sentence: Placer, outcome: Outcome
    ) -> tuple[list[Prediction], str | None]:
        """What it holds, and why it gives no answer if it does not."""
        outcome.valid &= reply.outcome == "finished" and self.format.is_valid(reply.text, labels)
        outcome.truncated |= reply.outcome == "truncated"
        if reply.outcome == "rejected":
            outcome.refusal = reply.text
            return [], None
        is_cut = reply.outcome != "finished"
        placed = self.format.read(reply.text, sentence, labels, truncated=is_cut)
        found = [Prediction(*mention, *(offsets or (None, None))) for mention, offsets in placed]
        if reply.logprobs:
            copied = sentence.text if self.format.copies_the_sentence else None
            found = with_confidences(found, reply.logprobs, copied)
        if reply.outcome == "filtered":
            return found, "filtered"
        if any(offsets for _, offsets in placed):
            return found, None
        if (reply.reasoning or reply.reasoning_tokens) and not reply.text.strip():
            return found, "reasoning"
        return found, self.format.why_no_answer(reply.text, sentence, labels, truncated=is_cut)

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
        elif answer.notes:
            outcome.note(*answer.notes)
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


def _on_candidates(
    found: Sequence[Prediction], candidates: Sequence[Prediction], exact: bool
) -> list[Prediction]:
    """Unless its offsets are `exact`, a value goes where the guide has it, the likeliest place first."""

    def key(span: Prediction) -> tuple[str, str, int | None]:
        return span.label, folded(span.value), span.start if exact else None

    places = defaultdict(list)
    for candidate in sorted(candidates, key=lambda each: -(each.confidence or 0)):
        places[key(candidate)].append(candidate)
    placed = []
    for each in found:
        if options := places[key(each)]:
            place = options.pop(0)
            each = place if each.confidence is None else place._replace(confidence=each.confidence)
        placed.append(each)
    return placed
