"""Likely errors in the gold: spans on which good systems agree with each other, but not with the gold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from .cells import Cell
from .comparisons import COUNTING_SYSTEMS, Row
from .matching import Matched, among
from .wording import full_name, join_names, plural

SUSPECT_GOLD = pl.Schema(
    {
        **dict.fromkeys(["data", "split"], pl.String()),
        "sentence": pl.Int32(),
        "file": pl.String(),
        "line": pl.Int64(),
        "id": pl.String(),
        # wrong_label, wrong_boundary, missing (from the gold) or extra (in the gold).
        "kind": pl.String(),
        # The span that the systems predict. For an extra span, the gold's own, with a null label.
        **dict.fromkeys(["text", "label", "value"], pl.String()),
        **dict.fromkeys(["start", "end"], pl.Int32()),
        # The gold spans at that place.
        "gold": pl.String(),
        "systems": pl.Int64(),
        "confidence": pl.Float64(),
    }
)
MIN_VOTER_F1, MAX_VOTER_DEFICIT = 50, 20
MIN_VOTE_CONFIDENCE = 0.8
# These two were tuned on dev splits, with benchmarks/gold_errors.py.
MIN_LONE_VOTE_CONFIDENCE = 0.95
MIN_UNLABELLED_SHARE = 0.5
# A fine-tuned encoder is also sure of its own mistakes, so alone it must make few.
MIN_LONE_ENCODER_F1 = 90

# In scripts without spaces, each character counts as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = rf"[{_UNSPACED}]|[\w&&[^{_UNSPACED}]]+"
_SPAN = ("sentence", "label", "value", "start", "end")


@dataclass(frozen=True)
class GoldCheck:
    """What was checked on one corpus and split, and what was found."""

    data: str
    split: str
    voters: Sequence[Row]
    suspects: pl.DataFrame
    """Rows of SUSPECT_GOLD, the most confident first."""

    @property
    def summary(self) -> str:
        where = f"{self.data} {self.split}"
        if not self.voters:
            return (
                f"The gold annotation of {where} was not checked for errors. The check needs two different "
                f"systems with at least {MIN_VOTER_F1} F1, or one such system with reliable confidences, "
                "such as the CRF."
            )
        found = plural(len(self.suspects), "likely error") if len(self.suspects) else "no likely error"
        sentences = plural(min(voter["sentences"] for voter in self.voters), "sentence")
        names = join_names([full_name(voter) for voter in self.voters], "and")
        return (
            f"The gold annotation of {where} has {found} in {sentences}. "
            f"To look for errors, slotbench compared it with the predictions of {names}."
        )


def check_gold(cells: Sequence[Cell], rows: Mapping[str, Row], sentences: pl.DataFrame) -> GoldCheck:
    data, split = cells[0].meta["data"], cells[0].meta["split"]
    if not (voters := _voters(cells, rows)):
        return GoldCheck(data, split, (), pl.DataFrame(schema=SUSPECT_GOLD))
    sentences, gold = sentences.filter(data=data, split=split).drop("gold"), voters[0].split.gold
    matched = [cell.match(drop_invalid=True) for cell in voters]
    found = [_contradicted(matched, gold), _extra(matched, gold, sentences["text"])]
    suspects = (
        pl.concat(found, how="diagonal_relaxed")
        .join(sentences, on="sentence")
        .with_columns(systems=len(voters))
        .sort(-pl.col("confidence"), "sentence", "start", "label", nulls_last=True)
        .select(pl.col(name).cast(kind) for name, kind in SUSPECT_GOLD.items())
    )
    return GoldCheck(data, split, [rows[cell.meta["id"]] for cell in voters], suspects)


def _contradicted(voters: Sequence[Matched], gold: pl.DataFrame) -> pl.DataFrame:
    """The spans that every voter confidently predicts, and that the gold lacks."""
    votes = pl.concat(each.predicted.filter("first", ~pl.col("correct")) for each in voters)
    minimum = MIN_VOTE_CONFIDENCE if len(voters) > 1 else MIN_LONE_VOTE_CONFIDENCE
    agreed = (
        votes.group_by("key")
        .agg(pl.first(*_SPAN), pl.min("confidence"), votes=pl.len())
        .filter(pl.col("votes") == len(voters), pl.col("confidence").fill_null(len(voters) > 1) >= minimum)
    )
    if len(voters) == 1:
        agreed = agreed.filter(~among("key", _rarer_than_gold(agreed, gold)))
    same_place = (pl.col("start") == pl.col("start_other")) & (pl.col("end") == pl.col("end_other"))
    in_gold = (
        _overlapping(agreed, gold)
        .group_by("key")
        .agg(
            gold=pl.format("{}: {}", "label_other", "value_other").str.join("; "), same_place=same_place.any()
        )
    )
    kind = (
        pl.when(pl.col("gold").is_null())
        .then(pl.lit("missing"))
        .when("same_place")
        .then(pl.lit("wrong_label"))
        .otherwise(pl.lit("wrong_boundary"))
    )
    return agreed.join(in_gold, on="key", how="left").select(*_SPAN, "gold", "confidence", kind=kind)


def _rarer_than_gold(predicted: pl.DataFrame, gold: pl.DataFrame) -> pl.Series:
    """The keys of predictions whose label and value are rarer in the gold than those they would replace."""
    pair = pl.format("{}: {}", "label", "value").str.to_lowercase().alias("pair")
    counts = gold.group_by(pair).len()

    def times(spans: pl.DataFrame) -> pl.Series:
        return (
            spans.select(pair).join(counts, on="pair", how="left", maintain_order="left")["len"].fill_null(0)
        )

    pairs = _overlapping(predicted, gold)
    elsewhere = times(pairs.select(label="label_other", value="value_other")) - 1
    rarer = pairs.select("key", rarer=times(pairs) < elsewhere).group_by("key").agg(pl.all("rarer"))
    return rarer.filter("rarer")["key"]


def _extra(voters: Sequence[Matched], gold: pl.DataFrame, texts: pl.Series) -> pl.DataFrame:
    """The gold spans that no voter touches, and whose words are mostly left unlabelled elsewhere.

    Without the second condition, the list would be the rare names that every system misses.
    """

    def counted(texts: pl.Series, name: str) -> pl.DataFrame:
        return texts.str.extract_all(_WORD).explode().drop_nulls().alias("word").value_counts(name=name)

    # The span itself counts as a labelled occurrence, so a word that occurs nowhere else has a share of 0.
    shares = (
        counted(gold["value"], "labelled")
        .join(counted(texts, "total"), on="word", how="left")
        .select("word", share=(1 - pl.col("labelled") / pl.col("total")).fill_null(0))
    )
    spans = gold.drop("confidence").with_row_index("row")
    words = spans.select("row", word=pl.col("value").str.extract_all(_WORD)).explode("word")
    lowest = words.join(shares, on="word").group_by("row").agg(confidence=pl.min("share"))
    spans = spans.join(lowest.filter(pl.col("confidence") >= MIN_UNLABELLED_SHARE), on="row")
    for voter in voters:
        spans = spans.filter(among("key", voter.gold["key"].filter(~voter.gold["correct"])))
        spans = spans.filter(~among("row", _overlapping(spans, voter.predicted)["row"]))
    return spans.select(
        *("sentence", "value", "start", "end", "confidence"),
        gold=pl.format("{}: {}", "label", "value"),
        kind=pl.lit("extra"),
    )


def _overlapping(spans: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Each span with each of `others` that it overlaps, whose columns end in `_other`."""
    pairs = spans.join(others.select(_SPAN), on="sentence", suffix="_other", maintain_order="right")
    return pairs.filter(pl.col("start") < pl.col("end_other"), pl.col("start_other") < pl.col("end"))


def _voters(cells: Sequence[Cell], rows: Mapping[str, Row]) -> list[Cell]:
    """The best cell of each model and of each other system. One model's recipes make the same mistakes.

    All voters must agree, so a much weaker one would only hide errors.
    """
    voters: dict[object, Cell] = {}
    minimum: float = MIN_VOTER_F1
    for cell in sorted(cells, key=lambda cell: -(rows[cell.meta["id"]].get("micro_f1") or 0)):
        row = rows[cell.meta["id"]]
        # A guided model repeats what its guide is sure of.
        guided = row["model"] and row["decoding"] == "guided"
        independent = row["system"] not in COUNTING_SYSTEMS and not guided
        if independent and row["main"] and row["complete"] and (row.get("micro_f1") or 0) >= minimum:
            minimum = max(minimum, row["micro_f1"] - MAX_VOTER_DEFICIT)
            voters.setdefault(
                row["model"] or (row["system"], row["system"] == "predictions" and row["id"]), cell
            )
    chosen = list(voters.values())
    return chosen if len(chosen) != 1 or _may_vote_alone(rows[chosen[0].meta["id"]]) else []


def _may_vote_alone(row: Row) -> bool:
    overconfident = row["system"] == "encoder" and row["micro_f1"] < MIN_LONE_ENCODER_F1
    return row["confidence_auroc"] is not None and not overconfident
