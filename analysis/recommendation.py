"""One recommendation for each corpus: the system to use, chosen among every model, tagger and baseline."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .bootstrap import MIN_RELIABLE_SENTENCES
from .comparisons import Row, ScoredCell, compare_pairs, training_sample
from .counts import INTENT_METRICS, Metric, column_of
from .curves import series_of
from .rules import lacks_rules
from .selection import HOPELESS_F1
from .verdicts import Evidence, Lead, interval_in_words, lead_in_words, score_in_words
from .wording import distinct_names, full_name, join_names, plural, rounded

_DEV_SPLITS = ("dev", "train+dev")
# Warn when recall on new values is this far below that on seen ones, given enough values of each kind.
_LARGE_RECALL_GAP, _MIN_VALUES = 30, 10
_MIN_GOLD_SPANS = 20


@dataclass(frozen=True)
class Recommendation:
    """The system to use on one corpus."""

    data: str
    cell: str
    summary: str
    """The system, its score, its lead and its cost, in two or three sentences."""
    name: str
    model: str | None
    split: str
    """The split that it was chosen on: dev, wherever there is a dev score."""
    f1: float
    """The score on `split`. With several draws, this is their mean, and `cell` is the first draw."""
    ci: list[float]
    test_cell: str | None
    """The same system's cell on test, if it was chosen on another split and also scored on test."""
    test_f1: float | None
    test_ci: list[float] | None
    fastest: str
    """The cell of the fastest system that is not significantly worse. It may be `cell`."""
    notes: list[str]
    """A sentence on the fastest system, if it is not the recommended one, and any reasons for caution."""
    command: str | None
    """The command that labels text with it. None without a run folder, and for another tool's output."""

    @property
    def lines(self) -> list[str]:
        """What the terminal prints."""
        return [self.summary, *self.notes, *([f"To use it: {self.command}"] if self.command else [])]


@dataclass(frozen=True)
class Standings:
    """The systems of one corpus and split, each averaged over its draws, and their comparisons."""

    cells: Sequence[ScoredCell]
    comparisons: Sequence[Row]

    def contenders(self, model: str | None) -> list[ScoredCell]:
        """Each system at its largest training size. With `model`, other models are left out."""
        cells = [cell for cell in self.cells if model is None or cell.row["model"] in (model, None)]
        # A baseline without the user's rules only measures their gain.
        cells = [cell for cell in cells if not (cell.row["baseline"] and lacks_rules(cell.row))]
        by_size = sorted(cells, key=lambda cell: training_sample(cell.row))
        largest = {series_of(cell.row): training_sample(cell.row) for cell in by_size}
        # A tagger that one command named may have been a baseline in another.
        candidates = {(_system(cell), len(cell.tally)) for cell in cells if not cell.row["baseline"]}
        return [
            cell
            for cell in cells
            if training_sample(cell.row) == largest[series_of(cell.row)]
            and not (cell.row["baseline"] and (_system(cell), len(cell.tally)) in candidates)
        ]


@dataclass(frozen=True)
class Recommender:
    splits: Mapping[tuple[str, str], Standings]
    """By corpus and split."""
    selected: Collection[str]
    """The cells that `select` chose."""
    commands: Mapping[str, str]
    """By cell, the command that labels text with it."""
    metric: Metric
    seed: int

    def recommendations(self, model: str | None = None) -> list[Recommendation]:
        """One for each corpus that has a score. With `model`, among its recipes and the taggers."""
        by_corpus: dict[str, dict[str, list[ScoredCell]]] = {}
        for (data, split), standings in self.splits.items():
            if cells := standings.contenders(model):
                by_corpus.setdefault(data, {})[split] = cells
        return [self._recommend(data, by_split) for data, by_split in by_corpus.items()]

    def _recommend(self, data: str, by_split: Mapping[str, Sequence[ScoredCell]]) -> Recommendation:
        split = max(by_split, key=lambda name: (name in _DEV_SPLITS, len(by_split[name]), "test" not in name))
        cells, f1, ci = by_split[split], column_of(self.metric), f"{self.metric}_ci"
        winner, leads = self._winner(cells, self.splits[data, split].comparisons)
        row, on_test = winner.row, by_split.get("test", []) if split != "test" else []
        tested = [cell for cell in on_test if _system(cell) == _system(winner)]
        test = max(tested, key=lambda cell: len(cell.tally)).row if tested else None
        sentences = [
            f"For {data}, use {full_name(row)}: it scores {score_in_words(row, self.metric)} on {split} "
            f"({interval_in_words(row, self.metric)}){f', and {test[f1]:.1f} on test' if test else ''}."
        ]
        if leads:
            sentences.append(lead_in_words(leads, distinct_names([cell.row for cell in cells]), "system"))
        too_little = _too_little(winner, self.metric)
        fastest, notes = _fastest(row, leads, bool(too_little)), []
        if fastest is not row:
            notes.append(
                f"For speed, consider {full_name(fastest)} ({score_in_words(fastest, self.metric)}): it is "
                f"the fastest system that is not significantly worse. {cost_in_words(fastest)}".strip()
            )
        notes += [*_cautions(row, cells, too_little), *self._on_test(winner, cells, on_test)]
        return Recommendation(
            data=data,
            cell=row["id"],
            summary=" ".join([*sentences, cost_in_words(row)]).strip(),
            name=row["name"],
            model=row["model"],
            split=split,
            f1=row[f1],
            ci=row[ci],
            test_cell=test["id"] if test else None,
            test_f1=test[f1] if test else None,
            test_ci=test[ci] if test else None,
            fastest=fastest["id"],
            notes=notes,
            command=self.commands.get(row["id"]),
        )

    def _winner(self, cells: Sequence[ScoredCell], known: Sequence[Row]) -> tuple[ScoredCell, list[Lead]]:
        """The best of the systems with the most sentences, and its leads. The fewest tokens break a tie.

        A system that was scored on other sentences wins only if it is significantly better on the shared
        ones, or if it is better there and `select` chose it.
        """

        def rank(cell: ScoredCell) -> tuple[float, ...]:
            tokens, selected = cell.row["tokens_per_sentence"] or 0, cell.row["id"] in self.selected
            ties = tokens, cell.row["baseline"], not selected, not cell.row["intents"]
            return -len(cell.tally), -round(cell.score.value, 9), *ties

        remaining = sorted(cells, key=rank)
        while True:
            winner, *remaining = remaining
            leads = self._leads(winner, cells, known)
            better = {
                lead.other["id"]
                for lead in leads
                if lead.delta < 0 and (lead.significant or lead.other["id"] in self.selected)
            }
            remaining = [
                cell
                for cell in remaining
                if cell.row["id"] in better
                and not np.array_equal(cell.tally.sentences, winner.tally.sentences)
            ]
            if not remaining:
                return winner, leads

    def _leads(self, winner: ScoredCell, cells: Sequence[ScoredCell], known: Sequence[Row]) -> list[Lead]:
        """Uses the report's own comparisons where it has them, so that the two never disagree."""
        rows, id = {cell.row["id"]: cell.row for cell in cells}, winner.row["id"]
        pairs = [
            pair for pair in known if id in (pair["a"], pair["b"]) and pair["a"] in rows and pair["b"] in rows
        ]
        compared = {id, *(pair[side] for pair in pairs for side in "ab")}
        missing = [(winner, cell) for cell in cells if cell.row["id"] not in compared]
        return Evidence(rows, pairs + compare_pairs(missing, self.metric, self.seed), self.metric).leads(id)

    def _on_test(
        self, winner: ScoredCell, cells: Sequence[ScoredCell], on_test: Sequence[ScoredCell]
    ) -> Iterator[str]:
        """Notes on systems that were scored only on test, and on any that beats the winner there."""
        row, considered = winner.row, set(map(_system, cells))
        if others := [full_name(cell.row) for cell in on_test if _system(cell) not in considered]:
            yield (
                f"The recommendation compares only the systems that were scored on {row['split']}, "
                f"so it leaves out {join_names(others, 'and')}."
            )
        for own in [cell for cell in on_test if _system(cell) == _system(winner)][:1]:
            leads = self._leads(own, on_test, self.splits[row["data"], "test"].comparisons)
            if ahead := [lead for lead in leads if lead.delta < 0 and lead.significant]:
                yield (
                    f"The test split does not confirm this choice: {full_name(ahead[0].other)} is "
                    f"significantly better on test, by {-ahead[0].delta:.1f} points."
                )


def _system(cell: ScoredCell) -> tuple[str | None, str]:
    """Equal for the same system on any split."""
    return cell.row["model"], cell.row["recipe"]


def _too_little(cell: ScoredCell, metric: Metric) -> str | None:
    """What the cell was scored on, in words, if that is too little for a reliable interval."""
    if len(cell.tally) < MIN_RELIABLE_SENTENCES:
        return plural(len(cell.tally), "sentence")
    *_, gold = cell.tally.counts.sum(axis=0).tolist()
    if metric not in INTENT_METRICS and gold < _MIN_GOLD_SPANS:
        return plural(gold, "gold span")
    return None


def _fastest(winner: Row, leads: Sequence[Lead], has_little_data: bool) -> Row:
    def is_close(lead: Lead) -> bool:
        # On little data, such as a dropped candidate's, even a large loss may not be significant.
        is_uncertain = lead.other["sentences"] < winner["sentences"] or has_little_data
        is_worse = lead.significant or (is_uncertain and lead.delta >= HOPELESS_F1)
        return lead.other["complete"] and not is_worse

    close = [lead.other for lead in leads if is_close(lead)]
    rows = [winner, *(row for row in close if row["system"] != "predictions")]
    if all(row["sentences_per_second"] for row in rows):
        return max(rows, key=lambda row: row["sentences_per_second"])
    # Where a system was not timed, tokens stand in for time.
    return min(rows, key=lambda row: (row["tokens_per_sentence"] or 0) if row["model"] else -1)


def cost_in_words(cell: Row) -> str:
    if cell["system"] == "predictions":
        return "Its predictions come from another tool, so its cost is unknown."
    parts = [] if cell["model"] or cell["system"] == "function" else ["needs no language model"]
    if cell["model"] and cell["tokens_per_sentence"]:
        parts.append(f"uses {cell['tokens_per_sentence']:,.0f} tokens per sentence")
    if cell.get("cost") is not None:
        parts.append(f"costs {rounded(1000 * cell['cost'] / cell['sentences'], 3)} per 1,000 sentences")
    if cell["sentences_per_second"]:
        parts.append(f"labels {rounded(cell['sentences_per_second'], 2)} sentences per second")
    return f"It {join_names(parts, 'and')}." if parts else ""


def _cautions(winner: Row, cells: Sequence[ScoredCell], too_little: str | None) -> Iterator[str]:
    if not all(cell.row["complete"] for cell in cells):
        yield "The run is incomplete, so the recommendation may change."
    if too_little:
        yield f"With only {too_little}, the intervals are unreliable."
    if "test" in winner["split"] and len(cells) > 1:
        yield (
            f"The recommended system was chosen on {winner['split']}, so its score may be optimistic. "
            "Use `client select` to choose on dev."
        )
    if min(winner.get("seen_values", 0), winner.get("new_values", 0)) >= _MIN_VALUES:
        seen, new = winner["seen_value_recall"], winner["new_value_recall"]
        if seen - new >= _LARGE_RECALL_GAP:
            yield (
                f"The recommended system finds {seen:.0f}% of the values that it saw in training, "
                f"but only {new:.0f}% of new values."
            )
