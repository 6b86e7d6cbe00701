"""What fine-tuning gains: each tuned model's best recipe, against that of the same model prompted."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from .comparisons import Row, ScoredCell, compare_pairs
from .counts import Metric, column_of
from .verdicts import Verdict, score_in_words
from .wording import full_name, unit_of

TUNING_GAINS = pl.Schema(
    {
        **dict.fromkeys(["cell", "prompted"], pl.String()),
        "sentences": pl.Int64(),
        "gain": pl.Float64(),
        "ci": pl.List(pl.Float64),
        "significant": pl.Boolean(),
        # Both are the tuned model's figure divided by the prompted one's. Null where one is unknown.
        "token_ratio": pl.Float64(),
        "speed_ratio": pl.Float64(),
    }
)


def tuning_gains(cells: Sequence[ScoredCell], metric: Metric, seed: int) -> tuple[list[Row], list[Verdict]]:
    """Rows of TUNING_GAINS for the cells of one corpus and split, and a verdict for each."""
    by_model = defaultdict(list)
    for cell in cells:
        # A guided cell's score and speed are mostly those of its guide.
        if cell.row["model"] and cell.row["sent_share"] == 1 and cell.row["decoding"] != "guided":
            by_model[cell.row["model"]].append(cell)
    rows, verdicts = [], []
    for own in by_model.values():
        tuned = _best(own)
        rivals = by_model.get(tuned.row["base_model"], [])
        alike = [each for each in rivals if each.row["train_sentences"] == tuned.row["train_sentences"]]
        if rivals and (pairs := compare_pairs([(tuned, prompted := _best(alike or rivals))], metric, seed)):
            rows.append(_gain(tuned.row, prompted.row, pairs[0]))
            text = _in_words(tuned.row, prompted.row, rows[-1], metric)
            verdicts.append(Verdict(tuned.row["data"], tuned.row["split"], None, None, text, "tuning"))
    return rows, verdicts


def _best(cells: Sequence[ScoredCell]) -> ScoredCell:
    return max(cells, key=lambda cell: (len(cell.tally), cell.score.value))


def _gain(tuned: Row, prompted: Row, pair: Row) -> Row:
    def ratio(name: str) -> float | None:
        return tuned[name] / prompted[name] if tuned[name] and prompted[name] else None

    sign = 1 if pair["a"] == tuned["id"] else -1
    return {
        "cell": tuned["id"],
        "prompted": prompted["id"],
        "sentences": pair["sentences"],
        "gain": sign * pair["delta"],
        "ci": sorted(sign * end for end in pair["ci"]),
        "significant": pair["significant"],
        "token_ratio": ratio("tokens_per_sentence"),
        "speed_ratio": ratio("sentences_per_second"),
    }


def _in_words(tuned: Row, prompted: Row, gain: Row, metric: Metric) -> str:
    incomplete = "" if tuned["complete"] and prompted["complete"] else " (incomplete)"
    low, high = gain["ci"]
    parts = [
        f"Tuned or prompted, on {tuned['data']} {tuned['split']}{incomplete}: {full_name(tuned)} scores "
        f"{score_in_words(tuned, metric)}, and {full_name(prompted)} scores "
        f"{prompted[column_of(metric)]:.1f}.",
        f"Tuning changes {unit_of(metric)} by {gain['gain']:+.1f} points "
        f"(95% interval {low:.1f} to {high:.1f}{'' if gain['significant'] else ', not significant'}).",
    ]
    for ratio, name, unit in (
        ("token_ratio", "tokens_per_sentence", "uses {:,.0f} tokens per sentence, compared with {:,.0f}"),
        ("speed_ratio", "sentences_per_second", "labels {:,.1f} sentences per second, compared with {:,.1f}"),
    ):
        if gain[ratio]:
            parts.append(f"The tuned model {unit.format(tuned[name], prompted[name])} when prompted.")
    if tuned["train_sentences"] != prompted["train_sentences"]:
        parts.append(
            f"The tuned model had {tuned['train_sentences']:,} training sentences, "
            f"but the prompted model took its examples from {prompted['train_sentences']:,}."
        )
    return " ".join(parts)
