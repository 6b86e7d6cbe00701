"""The findings on one corpus and split: each model's best recipe, and how the models compare."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple

from .bootstrap import MIN_DIFFERING_SENTENCES, TIE_TOLERANCE, excludes_zero
from .comparisons import (
    Row,
    ScoredCell,
    TrainingSample,
    best_of,
    compare,
    compare_pairs,
    competes_in,
    main_sample,
    training_sample,
)
from .counts import Metric, column_of
from .selection import Selection
from .wording import METRIC_NAMES, full_name, join_names, plural, subject, unit_of


@dataclass(frozen=True)
class Verdict:
    data: str
    split: str
    model: str | None
    """None in a verdict on all models, and where no system has a model."""
    winner: str | None
    """The best of the model's recipes and the candidates without a model."""
    text: str
    topic: Literal["recipes", "taggers", "models", "tuning", "curve", "model curve", "effects"]
    """Only the page shows a "model curve", in place of the "curve", when its menu names that model."""


class Lead(NamedTuple):
    """By how much a cell is ahead of another, on the sentences that both have."""

    delta: float
    other: Row
    pair: Row

    @property
    def significant(self) -> bool:
        return bool(self.pair["simultaneous_significant"])


@dataclass(frozen=True)
class Evidence:
    """The cells, baselines and comparisons of one corpus and split, from which verdicts are written."""

    cells: Mapping[str, Row]
    comparisons: Sequence[Row]
    metric: Metric

    def leads(self, cell: str) -> list[Lead]:
        """The smallest first."""
        found = [
            Lead(sign * pair["delta"], self.cells[pair[other]], pair)
            for pair in self.comparisons
            for own, other, sign in (("a", "b", 1), ("b", "a", -1))
            if pair[own] == cell
        ]
        return sorted(found, key=lambda lead: (lead.delta, lead.other["name"]))


def candidates_by_model(rows: Sequence[Row]) -> dict[str | None, list[Row]]:
    """For each model, its recipes and the candidates without a model, of the main training sample."""
    candidates = [row for row in rows if not row["baseline"]]
    groups: dict[str | None, list[Row]] = {}
    for model in dict.fromkeys(row["model"] for row in candidates):
        training = main_sample(row for row in candidates if row["model"] == model)
        group = [row for row in candidates if row["model"] in (model, None) and competes_in(row, training)]
        # Candidates without a model need a group of their own only if no model's group has them all.
        if model or not any(all(row in other for row in group) for other in groups.values()):
            groups[model] = group
    return groups


def compare_and_conclude(
    rows: Sequence[Row],
    scored: Sequence[ScoredCell],
    selections: Sequence[Selection],
    metric: Metric,
    seed: int,
) -> tuple[list[Row], list[Verdict]]:
    """The comparisons and verdicts of one split. `rows` has every cell, with those without a model last."""
    groups = candidates_by_model(rows)
    comparisons = _compare_by_sample(scored, set(map(main_sample, groups.values())), metric, seed)
    evidence = Evidence({row["id"]: row for row in rows}, comparisons, metric)
    place, verdicts, finalists = (rows[0]["data"], rows[0]["split"]), [], []
    for model, group in groups.items():
        ids = {row["id"] for row in group}
        answered = [cell for cell in scored if cell.row["id"] in ids]
        selected = {each.winner.cell for each in selections if _is_current(each, group)}
        winner = _best(answered, selected, comparisons)
        best = _best([cell for cell in answered if cell.row["model"] == model], selected, comparisons)
        text = _on_recipes([row for row in group if row["model"] == model], best, evidence)
        verdicts.append(
            Verdict(
                *place, model, winner.row["id"] if winner else None, text, "recipes" if model else "taggers"
            )
        )
        finalists += [best] if best and model else []
    pairs = [
        (a, b) for a, b in combinations(finalists, 2) if training_sample(a.row) == training_sample(b.row)
    ]
    comparisons += compare_pairs(pairs, metric, seed)
    if pairs:
        training = main_sample(a.row for a, _ in pairs)
        ids = {cell.row["id"] for cell in finalists if training_sample(cell.row) == training}
        if on_models := _on_models(sorted(ids), evidence):
            verdicts.insert(0, Verdict(*place, None, None, on_models, "models"))
    return comparisons, verdicts


def _compare_by_sample(
    cells: Sequence[ScoredCell], main: Collection[TrainingSample], metric: Metric, seed: int
) -> list[Row]:
    """Compares the cells of each training sample. External systems also join each of the `main` samples."""
    pairs: dict[tuple[str, str], Row] = {}
    for sample in dict.fromkeys(training_sample(cell.row) for cell in cells):
        rivals = [
            cell
            for cell in cells
            if training_sample(cell.row) == sample or (sample in main and competes_in(cell.row, sample))
        ]
        pairs |= {(row["a"], row["b"]): row for row in compare(rivals, metric, seed)}
    return list(pairs.values())


def _best(cells: Sequence[ScoredCell], selected: Collection[str], pairs: Sequence[Row]) -> ScoredCell | None:
    return best_of([cell for cell in cells if cell.row["id"] in selected] or cells, pairs) if cells else None


def _is_current(selection: Selection, group: Sequence[Row]) -> bool:
    """Whether the selection was made on exactly these cells and sentences, and so can name their winner."""
    scores = {candidate.cell: candidate.sentences for candidate in selection.candidates}
    return scores == {row["id"]: row["sentences"] for row in group} and all(row["complete"] for row in group)


def _on_recipes(group: Sequence[Row], best: ScoredCell | None, evidence: Evidence) -> str:
    """The verdict on one model's recipes, or on the candidates without a model."""
    model = group[0]["model"]
    opening = subject(model, f"{group[0]['data']} {group[0]['split']}")
    if failed := sum(cell["failed"] for cell in group):
        opening += (
            f" (incomplete: {failed:,} of {sum(cell['planned'] for cell in group):,} replies are missing)"
        )
    if best is None:
        return f"{opening}: there are no replies to score."
    names = {cell["id"]: cell["name"] for cell in group}
    sentences = [f"{opening}: {_ranking(best.row, names, 'recipe' if model else 'candidate', evidence)}"]
    # With only two recipes, the ranking already gives their difference.
    if len(group) > 2:
        sentences += _on_decodings(names, evidence)
    sentences += _on_strongest_tagger(best.row, names, evidence)
    if (share := best.row["model_share"]) is not None and share < 1:
        sentences.append(
            f"With {best.row['name']}, the model decided {min(share, 0.99):.0%} of the predicted spans, "
            "and the guide tagger decided the rest."
        )
    return " ".join(sentences)


def _on_models(best: Sequence[str], evidence: Evidence) -> str | None:
    """Compares the models' best recipes. None if no two of them share a sentence."""
    pairs = [row for row in evidence.comparisons if row["kind"] == "model" and row["a"] in best]
    if not pairs:
        return None
    wins = Counter(row["a"] for row in pairs)  # the better cell comes first
    winner = evidence.cells[max(best, key=wins.__getitem__)]
    names = {id: full_name(evidence.cells[id]) for id in best}
    complete = all(row["complete"] for row in pairs if winner["id"] in (row["a"], row["b"]))
    opening = f"Between models on {winner['data']} {winner['split']}{'' if complete else ' (incomplete)'}"
    return f"{opening}: {_ranking(winner, names, 'model', evidence)}"


def _ranking(winner: Row, names: Mapping[str, str], noun: str, evidence: Evidence) -> str:
    name, score = names[winner["id"]], score_in_words(winner, evidence.metric)
    if not (leads := [lead for lead in evidence.leads(winner["id"]) if lead.other["id"] in names]):
        return f"{name} scores {score} ({interval_in_words(winner, evidence.metric)})."
    return f"{name} is the best {noun}, at {score}. {lead_in_words(leads, names, noun)}"


def score_in_words(cell: Row, metric: Metric) -> str:
    mean = f" over {cell['draws']} draws" if cell.get("draws", 1) > 1 else ""
    return f"{'a mean ' * bool(mean)}{cell[column_of(metric)]:.1f} {METRIC_NAMES[metric]}{mean}"


def interval_in_words(cell: Row, metric: Metric) -> str:
    return "95% interval {:.1f} to {:.1f}".format(*cell[f"{metric}_ci"])


def lead_in_words(leads: Sequence[Lead], names: Mapping[str, str], noun: str) -> str:
    """One sentence on whether a winner is significantly better than its rivals, which `names` has by id."""
    tied = [names[lead.other["id"]] for lead in leads if abs(lead.delta) < TIE_TOLERANCE]
    close = [
        f"{names[lead.other['id']]} ({lead.delta:+.1f}{_too_few_differ(lead.pair)})"
        for lead in leads
        if abs(lead.delta) >= TIE_TOLERANCE and (lead.delta < 0 or not lead.significant)
    ]
    clauses = [f"ties with {join_names(tied, 'and')}"] if tied else []
    clauses += [f"is not significantly better than {join_names(close)}"] if close else []
    if clauses:
        return f"It {', and '.join(clauses)}."
    delta, second = leads[0].delta, names[leads[0].other["id"]]
    if len(leads) == 1:
        return f"It is significantly better than {second} ({delta:+.1f})."
    return f"It is significantly better than every other {noun} ({delta:+.1f} over the runner-up, {second})."


def _too_few_differ(pair: Row) -> str:
    """Explains why a difference is not significant although its interval excludes 0."""
    if pair["sentences_apart"] >= MIN_DIFFERING_SENTENCES or not excludes_zero(pair["ci"]):
        return ""
    return f", but they differ on only {plural(pair['sentences_apart'], 'sentence')}"


def _on_decodings(recipes: Collection[str], evidence: Evidence) -> Iterator[str]:
    """For each constrained decoding, what it changes from free decoding."""
    by_decoding = defaultdict(list)
    for pair in evidence.comparisons:
        if (
            pair["kind"] == "decoding"
            and pair["a"] in recipes
            and evidence.cells[pair["b"]]["decoding"] == "free"
        ):
            by_decoding[evidence.cells[pair["a"]]["decoding"]].append(pair)
    for decoding, pairs in sorted(by_decoding.items()):
        deltas = sorted(pair["delta"] for pair in pairs)
        significant = sum(pair["simultaneous_significant"] for pair in pairs)
        if len(pairs) == 1:
            change = f"{deltas[0]:+.1f} points, which is {'not ' * (not significant)}significant"
        else:
            change = (
                f"between {deltas[0]:+.1f} and {deltas[-1]:+.1f} points. "
                f"Of these {len(pairs)} changes, {significant or 'none'} "
                f"{'are' if significant > 1 else 'is'} significant"
            )
        unit = unit_of(evidence.metric)
        yield f"Compared with free decoding, {decoding} decoding changes {unit} by {change}."


def _on_strongest_tagger(best: Row, rivals: Collection[str], evidence: Evidence) -> Iterator[str]:
    leads = evidence.leads(best["id"])
    if lead := next(
        (each for each in leads if not (each.other["model"] or each.other["id"] in rivals)), None
    ):
        other = f"{'the baseline ' * lead.other['baseline']}{lead.other['name']}"
        if abs(lead.delta) < TIE_TOLERANCE:
            yield f"{best['name']} ties with {other}."
        else:
            verb = "beats" if lead.delta > 0 else "trails"
            caveat = "" if lead.significant else ", which is not significant"
            yield f"{best['name']} {verb} {other} by {abs(lead.delta):.1f} points{caveat}."
