"""From raw replies to predictions. These are pure functions, so a better parser also improves stored runs."""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, islice
from typing import NamedTuple

from ...grammars import Format, split_reasoning
from ...grammars.intents import split_intent
from ...grammars.placing import Placer
from ...grammars.registry import failure_in
from ...grammars.words import folded, visible
from ..config.recipe import Recipe
from ..core import Intent, Prediction
from ..data.windows import Labelled, joined
from ..errors import InputError
from ..llm.messages import Reply
from .linear import MAX_RANKED


class Exchange(NamedTuple):
    """A request's key and its replies."""

    key: bytes
    label: str | None
    replies: Sequence[Reply]


class Answer(NamedTuple):
    """A system's stored output for one segment of a text. Offsets count from the segment's start."""

    start: int
    end: int | None
    predictions: Sequence[Prediction] | None = None
    """The system's own predictions. Without them, they are read from the replies."""
    exchanges: Sequence[Exchange] = ()
    candidates: Sequence[Prediction] = ()
    settled: int | None = None
    notes: tuple[bool, bool, str | None, str | None] | None = None
    """For `Outcome.note`. A user's own format stores these and its predictions beside its replies."""
    rule_spans: Sequence[Prediction] = ()
    """In a text's first answer, what the direct rules label, with offsets in the whole text."""
    intents: Sequence[Intent] = ()
    """The system's own intents, the likeliest first. Without them, they are read from the replies."""


@dataclass(slots=True)
class Outcome:
    """What a system found in a text."""

    predictions: list[Prediction] = field(default_factory=list)
    valid: bool = True
    truncated: bool = False
    refusal: str | None = None
    """The server's reason for refusing some of the text."""
    fault: str | None = None
    """Why a reply gave no answer."""
    intents: Sequence[Intent] = ()
    """The likeliest first."""

    def note(self, valid: bool, truncated: bool, refusal: str | None, fault: str | None) -> None:
        self.valid &= valid
        self.truncated |= truncated
        self.refusal, self.fault = refusal or self.refusal, self.fault or fault


@dataclass(frozen=True)
class ReplyReader:
    """Parses replies, takes the majority of votes, and locates the values in the text."""

    recipe: Recipe
    format: Format
    labels: tuple[str, ...]
    repeated_labels: Collection[str] = ()
    """Labels for which every occurrence of a value is tagged, even if the reply lists it only once."""
    intents: tuple[str, ...] = ()

    def read(self, answer: Answer, sentence: Placer, outcome: Outcome) -> list[Prediction]:
        """Returns the predictions in the answer's replies, and records any faults in `outcome`."""
        by_label: dict[str | None, list[Reply]] = {}
        for _, label, label_replies in answer.exchanges:
            by_label.setdefault(label, []).extend(label_replies)
        # A reply that did not fit its grammar, or ran out while reasoning, is replaced by the next.
        replies = [
            (reply, self.labels if label is None else (label,))
            for label, label_replies in by_label.items()
            for reply in label_replies[-self.recipe.votes :]
        ]
        if self.recipe.intents:
            splits = [self._without_intent(reply, outcome) for reply, _ in replies]
            outcome.intents = _combined_ranking(
                [[intent] if intent else [] for intent, _ in splits], self.recipe.votes > 1
            )
            replies = [(rest, labels) for (_, rest), (_, labels) in zip(splits, replies, strict=True)]
        try:
            parses = [self._read_one(reply, labels, sentence, outcome) for reply, labels in replies]
        except Exception as error:
            if self.format.file:
                raise InputError(f"{failure_in(self.format.file, error)}. The replies are kept.") from error
            raise
        votes, faults = self.recipe.votes, [fault for _, fault in parses if fault]
        # Votes that give no answer do no harm while the others can make a majority.
        if 2 * len(faults) >= votes:
            outcome.fault = outcome.fault or faults[0]
        lists = [found for found, _ in parses]
        found = _majority_vote(lists, votes) if votes > 1 else [each for found in lists for each in found]
        if answer.candidates:
            return _align_to_candidates(found, answer.candidates, self.format.copies_the_sentence)
        return found if self.format.copies_the_sentence else [*found, *self._repeats(found, sentence)]

    def with_predictions(self, answer: Answer, text: str) -> Answer:
        """Adds the parsed predictions, so that the answer can be scored without the user's format file."""
        if not answer.exchanges:
            return answer
        outcome = Outcome()
        found = self.read(answer, Placer(text[answer.start : answer.end]), outcome)
        notes = outcome.valid, outcome.truncated, outcome.refusal, outcome.fault
        return answer._replace(predictions=found, notes=notes, intents=outcome.intents)

    def _without_intent(self, reply: Reply, outcome: Outcome) -> tuple[Intent | None, Reply]:
        """The intent's confidence is the probability of its name's tokens, and of the one that ends it."""
        if reply.outcome == "rejected":
            return None, reply
        name, rest, valid, _ = split_intent(self.format, reply.text, self.intents)
        outcome.valid &= valid
        confidence, logprobs = None, reply.logprobs
        if name and logprobs:
            ends = list(accumulate(len(token) for token, _ in logprobs))
            end = split_intent(self.format, "".join(token for token, _ in logprobs), self.intents).end
            first, last = (bisect_right(ends, at) for at in (end - len(self.format.escape(name)), end))
            confidence = (
                min(1, math.exp(sum(each for _, each in logprobs[first : last + 1]))) if end else None
            )
            logprobs = logprobs[last:]  # or a value would be found in the intent's name
        return Intent(name, confidence) if name else None, replace(reply, text=rest, logprobs=logprobs)

    def _read_one(
        self, reply: Reply, labels: Sequence[str], sentence: Placer, outcome: Outcome
    ) -> tuple[list[Prediction], str | None]:
        """A reply's predictions, and the reason if it gives no answer."""
        outcome.valid &= reply.outcome == "finished" and self.format.is_valid(reply.text, labels)
        outcome.truncated |= reply.outcome == "truncated"
        if reply.outcome == "rejected":
            outcome.refusal = reply.text
            return [], None
        truncated = reply.outcome != "finished"
        placed = self.format.read(reply.text, sentence, labels, truncated=truncated)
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
        return found, self.format.why_no_answer(reply.text, sentence, labels, truncated=truncated)

    def _repeats(self, found: Sequence[Prediction], sentence: Placer) -> Iterator[Prediction]:
        taken = [(each.start, each.end) for each in found if each.start is not None and each.end is not None]
        for each in found:
            if each.label in self.repeated_labels:
                for start, end in sentence.free_standing(each.value):
                    if not any(start < last and first < end for first, last in taken):
                        taken.append((start, end))
                        yield each._replace(start=start, end=end)


def outcome_of(
    text: str, answers: Iterable[Answer], reader: ReplyReader | None, placer: Callable[[str], Placer] = Placer
) -> Outcome:
    outcome, windows = Outcome(), []
    rule_spans: list[Prediction] = []
    rankings = []
    for answer in answers:
        rule_spans += answer.rule_spans
        found, listed_in = answer.predictions, None
        outcome.intents = answer.intents
        if answer.exchanges and reader:
            window = placer(text[answer.start : answer.end])
            found = reader.read(answer, window, outcome)
            listed_in = None if reader.format.copies_the_sentence else window
        elif answer.notes:
            outcome.note(*answer.notes)
        rankings.append(outcome.intents)
        windows.append(Labelled(answer.start, answer.end or len(text), found or (), listed_in))
    outcome.predictions = _with_rule_spans(joined(text, windows), rule_spans)
    outcome.intents = _combined_ranking(list(filter(None, rankings)))
    return outcome


def _combined_ranking(rankings: Sequence[Sequence[Intent]], as_votes: bool = False) -> Sequence[Intent]:
    """Combines several windows' or replies' rankings by mean confidence, or by vote if they have none."""
    if as_votes:
        rankings = [[Intent(each.name, 1) for each in ranking] for ranking in rankings]
    if len(rankings) < 2:
        return rankings[0] if rankings else ()
    sums: dict[str, float] = defaultdict(float)
    for name, confidence in chain.from_iterable(rankings):
        sums[name] += 1 if confidence is None else confidence
    known = all(each.confidence is not None for each in chain.from_iterable(rankings))
    names = sorted(sums, key=sums.__getitem__, reverse=True)[: MAX_RANKED if known else 1]
    return [Intent(name, sums[name] / len(rankings) if known else None) for name in names]


def _with_rule_spans(found: list[Prediction], rule_spans: Sequence[Prediction]) -> list[Prediction]:
    """Adds the rules' spans, which replace any predictions that they overlap."""
    if not rule_spans:
        return found
    taken = {at for each in rule_spans for at in range(each.start or 0, each.end or 0)}
    return [*(each for each in found if taken.isdisjoint(range(each.start or 0, each.end or 0))), *rule_spans]


def with_confidences(
    found: Sequence[Prediction], logprobs: Sequence[tuple[str, float]], copied: str | None = None
) -> list[Prediction]:
    """Adds to each prediction the joint probability of its label, its value and the token after the value.

    `copied` is the sentence, if the reply writes all of it again.
    """
    reply = "".join(token for token, _ in logprobs)
    ends = list(accumulate(len(token) for token, _ in logprobs))
    _, answer = split_reasoning(reply, [each.label for each in found])
    begin = max(0, reply.rfind(answer)) if answer else 0
    scored, reached, copied_to = [], begin, 0
    for each in found:
        # A format may escape a value or spread it over lines, which leaves only its words to look for.
        words = r"(?s:.{0,40}?)".join(map(re.escape, re.findall(r"[^\W_]+", each.value)))
        spellings = re.escape(each.value), re.escape(visible(each.value)), words
        patterns = [re.compile(pattern, re.IGNORECASE) for pattern in dict.fromkeys(spellings) if pattern]
        unmarked = 0
        if copied and each.start is not None and each.end is not None:
            unmarked, copied_to = len(patterns[0].findall(copied, copied_to, each.start)), each.end
        searches = ((p, at, skipped) for at, skipped in ((reached, unmarked), (begin, 0)) for p in patterns)
        matches = (
            match for p, at, skipped in searches for match in islice(p.finditer(reply, at), skipped, None)
        )
        if (value := next(matches, None)) is None:
            scored.append(each)
            continue
        start, reached = value.span()
        labels = [
            label.span() for label in re.compile(re.escape(each.label), re.IGNORECASE).finditer(reply, begin)
        ]
        nearest = sorted(labels, key=lambda label: max(label[0] - reached, start - label[1]))[:1]
        tokens = {
            token
            for first, last in [(start, reached + 1), *nearest]
            for token in range(bisect_right(ends, first), min(bisect_right(ends, last - 1) + 1, len(ends)))
        }
        scored.append(each._replace(confidence=min(1, math.exp(sum(logprobs[token][1] for token in tokens)))))
    return scored


def _majority_vote(parses: Sequence[Sequence[Prediction]], votes: int) -> list[Prediction]:
    """The spans that more than half of the replies have, with that share as confidence."""
    counts = Counter(
        span for found in parses for span in dict.fromkeys(p._replace(confidence=None) for p in found)
    )
    return [
        span._replace(confidence=min(1, count / votes)) for span, count in counts.items() if 2 * count > votes
    ]


def _align_to_candidates(
    found: Sequence[Prediction], candidates: Sequence[Prediction], exact: bool
) -> list[Prediction]:
    """Unless its offsets are `exact`, a value takes those of the guide's likeliest matching candidate."""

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
