"""One plain sentence for each model, corpus and split, and one that compares the models."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from .bootstrap import FEW_SENTENCES, FEWEST_FOR_SIGNIFICANCE, TIE, excludes_zero
from .counts import Metric
from .settings import Row, stands_under, training_of
from .wording import METRIC_NAMES, counted, listing, subject

_BASELINE_NAMES = {"copy": "the copy baseline", "crf": "the CRF baseline"}
# A gap in recall between seen and new values that is worth a warning, and the values that it takes.
_LOPSIDED, _FEW_VALUES = 30, 10


@dataclass(frozen=True)
class Evidence:
    """The cells, baselines and comparisons of one corpus and split."""

    cells: Mapping[str, Row]
    comparisons: Sequence[Row]
    metric: Metric

    def leads(self, cell: str) -> Iterator[tuple[float, Row, Row]]:
        """For each comparison of the cell: its lead, the other cell, and the comparison."""
        for pair in self.comparisons:
            if cell == pair["a"]:
                yield pair["delta"], self.cells[pair["b"]], pair
            elif cell == pair["b"]:
                yield -pair["delta"], self.cells[pair["a"]], pair


def verdict(model: str | None, own: Sequence[Row], best: str | None, evidence: Evidence) -> str:
    """On a model's cells and the systems beside them."""
    opening = subject(model, f"{own[0]['data']} {own[0]['split']}")
    if failed := sum(cell["failed"] for cell in own):
        opening += (
            f" (incomplete: {failed:,} of {sum(cell['planned'] for cell in own):,} replies are missing)"
        )
    if best is None:
        return f"{opening}: no replies, so no scores."
    rivals = {cell["id"]: cell["name"] for cell in own}
    noun = "recipe" if all(cell["model"] for cell in own) else "candidate"
    return with_caveats(f"{opening}: {_against_rivals(best, rivals, noun, evidence)}", best, evidence)


def across_models(best: Collection[str], evidence: Evidence) -> tuple[str, str] | None:
    """The best of the models' best cells, and the sentence. None if no two share a sentence."""
    pairs = [row for row in evidence.comparisons if row["kind"] == "model" and row["a"] in best]
    if not pairs:
        return None
    wins = Counter(row["a"] for row in pairs)  # the better cell comes first
    winner = evidence.cells[max(best, key=wins.__getitem__)]
    names = {id: "{model} with {name}".format_map(evidence.cells[id]) for id in best}
    complete = all(row["complete"] for row in pairs if winner["id"] in (row["a"], row["b"]))
    text = f"Between models on {winner['data']} {winner['split']}{'' if complete else ' (incomplete)'}: "
    text += _against_rivals(winner["id"], names, "model", evidence)
    systems = [each for each in evidence.leads(winner["id"]) if each[2]["kind"] == "system" and each[0] < 0]
    if systems:
        lead, winner, pair = min(systems, key=lambda each: each[0])
        text += f"; {winner['name']}, with no language model, {_ahead(-lead, pair)}"
    return winner["id"], f"{text}."


def with_caveats(outcome: str, best: str, evidence: Evidence) -> str:
    """Finish a sentence about a winning cell with how it stands to the baselines, and how little was seen."""
    winner = evidence.cells[best]
    leads = [each for each in evidence.leads(best) if each[2]["kind"] != "model"]
    # Of baselines with one name, the highest says the most.
    by_lead = sorted((each for each in leads if each[1]["baseline"]), key=lambda each: -each[0])
    highest = {_baseline_name(baseline): (baseline, pair) for _, baseline, pair in by_lead}
    clauses = [_against_baseline(*each) for each in highest.values()]
    clauses += _higher_baseline(winner, evidence)
    if (share := winner["model_share"]) is not None and share < 1:
        clauses.append(f"the model decided {min(share, 0.99):.0%} of its spans, and the guide the rest")
    if min(winner.get("seen_values", 0), winner.get("new_values", 0)) >= _FEW_VALUES:
        seen, new = winner["seen_value_recall"], winner["new_value_recall"]
        if seen - new >= _LOPSIDED:
            clauses.append(f"it finds {seen:.0f}% of the values seen in training, but {new:.0f}% of new ones")
    if (fewest := min([winner["sentences"], *(pair["sentences"] for _, _, pair in leads)])) < FEW_SENTENCES:
        clauses.append(f"with only {counted(fewest, 'sentence')}, the intervals are unreliable")
    return f"{'; '.join([outcome.removesuffix('.'), *clauses])}."


def _against_rivals(best: str, names: Mapping[str, str], noun: str, evidence: Evidence) -> str:
    winner, metric = evidence.cells[best], evidence.metric
    score = f"{winner[f'{metric}_f1']:.1f} {METRIC_NAMES[metric]}"
    leads = [
        (lead, names[cell["id"]], pair) for lead, cell, pair in evidence.leads(best) if cell["id"] in names
    ]
    leads.sort(key=lambda each: each[:2])
    if not leads:
        low, high = winner[f"{metric}_ci"]
        return f"{names[best]} scores {score} (95% interval {low:.1f} to {high:.1f})"
    tied = [name for lead, name, _ in leads if abs(lead) < TIE]
    close = [
        name + _too_few_apart(pair)
        for lead, name, pair in leads
        if abs(lead) >= TIE and (lead < 0 or not pair["simultaneous_significant"])
    ]
    if tied:
        rest = f", and are not significantly better than {listing(close)}" if close else ""
        return f"{listing([names[best], *tied], 'and')} tie at {score}{rest}"
    if close:
        return f"{names[best]} scores highest ({score}) but is not significantly better than {listing(close)}"
    lead, second, _ = leads[0]
    rivals = (
        f"{second} ({lead:+.1f})" if len(leads) == 1 else f"every other {noun} ({lead:+.1f} over {second})"
    )
    return f"{names[best]} wins with {score}, significantly better than {rivals}"


def _too_few_apart(pair: Row) -> str:
    """Explains an interval that excludes 0 and yet does not count."""
    if pair["sentences_apart"] >= FEWEST_FOR_SIGNIFICANCE or not excludes_zero(pair["ci"]):
        return ""
    apart = counted(pair["sentences_apart"], "sentence")
    return f" (they differ on only {apart}, and it takes {FEWEST_FOR_SIGNIFICANCE} to rule out chance)"


def _baseline_name(baseline: Row) -> str:
    return (
        "the guide alone"
        if baseline["decoding"]
        else _BASELINE_NAMES.get(baseline["system"], str(baseline["name"]))
    )


def _ahead(lead: float, pair: Row) -> str:
    if pair["simultaneous_significant"]:
        return f"beats it by {lead:.1f}"
    return f"scores {lead:.1f} higher, though not significantly"


def _against_baseline(baseline: Row, pair: Row) -> str:
    name, delta, significant = _baseline_name(baseline), pair["delta"], pair["simultaneous_significant"]
    if delta > 0 and significant:
        return f"it beats {name} by {delta:.1f}"
    if delta > 0:
        return f"it does not beat {name} significantly ({delta:+.1f}){_too_few_apart(pair)}"
    if delta < 0 and baseline["system"] == "crf":
        return f"{name} {_ahead(-delta, pair)}, and needs no language model (choose it with --systems crf)"
    return f"it does not beat {name} ({delta:+.1f}{', significantly worse' * significant})"


def _higher_baseline(winner: Row, evidence: Evidence) -> list[str]:
    """The highest baseline that the winner was not compared with, if that is above the winner."""
    column = f"{evidence.metric}_f1"
    higher = [
        (cell[column], cell["name"])
        for cell in evidence.cells.values()
        if cell["baseline"]
        and training_of(cell) == training_of(winner)
        and not stands_under(cell, winner)
        # Only then are the two scores on the same sentences.
        and cell["sentences"] == cell["planned"] == winner["sentences"] == winner["planned"]
        and cell[column] > winner[column]
    ]
    return [f"{name}, with no model, scores {score:.1f}" for score, name in sorted(higher)[-1:]]
