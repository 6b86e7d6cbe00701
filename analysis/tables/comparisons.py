"""Tables of differences: between cells, decodings, training sizes and settings."""

import polars as pl

from ..bootstrap import MIN_DIFFERING_SENTENCES, TIE_TOLERANCE
from ..cells import replied, tokens
from ..comparisons import is_guide_of
from ..findings import Findings
from ..matching import among
from ..wording import METRIC_NAMES
from .columns import (
    BY_CORPUS_AND_MODEL,
    ReportTable,
    cell_columns,
    corpus_column,
    hints,
    interval_column,
    marked_incomplete,
    model_columns,
    run_column,
    yes_or_no,
)

MAX_PAIRS = 30
_SIGNIFICANCE_NOTES = {
    "alone": "Alone: significant on its own, but not after correction for multiple comparisons.",
    "too few": (
        f"Too few: the systems differ on fewer than {MIN_DIFFERING_SENTENCES} sentences, "
        "so the difference could be chance."
    ),
}


def comparisons_table(findings: Findings) -> ReportTable:
    cells = findings.mean_cells
    shown = _pairs_to_show(findings.mean_comparisons, cells)
    for side in "ab":
        names = cells.select(pl.col("id").alias(side), pl.col("name", "model").name.suffix(f"_{side}"))
        shown = shown.join(names, on=side, maintain_order="left")

    def name(side: str) -> pl.Expr:
        in_full = pl.format("{} {}", f"model_{side}", f"name_{side}")
        return pl.when(kind="model").then(in_full).otherwise(f"name_{side}").alias(side)

    section = pl.when(kind="model").then(pl.lit("Between models")).otherwise("model")
    bar = {"value": "delta", "interval": "ci", "significant": "simultaneous_significant"}
    # When only one setting differs, the two names already show it.
    several = (pl.col("kind") == "other") & (pl.col("differs").list.len() > 1)
    frame = shown.sort("data", "split", "model", "kind", nulls_last=True, maintain_order=True).select(
        hints(data="data", split="split", model=section, cell="a", other="b", **bar),
        run_column(section),
        name("a"),
        name("b"),
        pl.col("sentences").alias("n"),
        pl.col("delta").alias("a - b"),
        interval_column("ci"),
        _significance_column(),
        *[pl.when(several).then(pl.col("differs").list.join(", "))] * bool(len(shown.filter(several))),
    )
    note = "Each interval is from a paired bootstrap on the n sentences that both systems labelled."
    if cells["signature"].str.contains("resample:documents").any():
        note += " Where sentences belong to documents, it resamples whole documents."
    note += " Scores are means over draws." * bool((cells["draws"] > 1).any()) + _significance_note(frame)
    if len(shown) < len(findings.comparisons):
        note += " For the other pairs, give --json to `client report`."
    return ReportTable.by_run(f"Differences in {METRIC_NAMES[findings.metric]}", frame, note)


def _pairs_to_show(comparisons: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    """Leaves out pairs that differ in several settings. Beyond MAX_PAIRS, keeps only the winner's."""
    pairs, best = pl.len().over("model", "data", "split"), cells.filter("best")["id"]
    main = comparisons.filter(among("a", cells["id"]))
    plain = (pl.col("kind") != "other") | (pl.col("differs").list.len() < 2) | (pairs <= 6)
    few = plain.sum().over("model", "data", "split") <= MAX_PAIRS
    winners = among("a", best) | among("b", best)
    return main.filter(pl.when(few | (pl.col("kind") == "model")).then(plain).otherwise(winners))


def _significance_column() -> pl.Expr:
    low, high = pl.col("ci").list.first(), pl.col("ci").list.last()
    answer = (
        pl.when("simultaneous_significant")
        .then(pl.lit("yes"))
        .when("significant")
        .then(pl.lit("alone"))
        .when((low > TIE_TOLERANCE) | (high < -TIE_TOLERANCE))
        .then(pl.lit("too few"))
        .otherwise(pl.lit("no"))
    )
    return marked_incomplete(answer).alias("significant")


def _significance_note(frame: pl.DataFrame) -> str:
    """Explains the words that occur in the frame's `_significance_column`."""
    answers = frame["significant"].str
    return "".join(
        f" {text}" for word, text in _SIGNIFICANCE_NOTES.items() if answers.starts_with(word).any()
    )


def decoding_table(findings: Findings) -> ReportTable:
    """Compares each constrained cell with the same recipe under free decoding."""
    cells = findings.cells.filter("main")
    free = cells.filter(decoding="free").select(b="id")
    pairs = findings.comparisons.filter(kind="decoding").join(free, on="b")
    valid = pl.when(replied()).then(pl.col("valid").cast(pl.Int32))
    answered = findings.results.predictions.lazy().filter(~pl.col("rejected"))
    replies = answered.select("cell", "sentence", valid=valid, tokens=tokens())
    changes = (
        pairs.lazy()
        .select("a", "b")
        .join(replies, left_on="a", right_on="cell")
        .join(replies, left_on=["b", "sentence"], right_on=["cell", "sentence"], suffix="_free")
        .group_by("a", "b")
        .agg(
            valid=100 * (pl.col("valid") - pl.col("valid_free")).mean(),
            tokens=(pl.col("tokens") - pl.col("tokens_free")).mean(),
        )
        .collect()
    )
    frame = (
        pairs.join(changes, on=["a", "b"], how="left")
        .join(cells.select("name", a="id"), on="a")
        .sort("data", "split", "model", "name")
        .select(
            *model_columns(cell="a"),
            pl.col("name").alias("recipe"),
            pl.col("delta").alias("F1 change"),
            interval_column("ci"),
            _significance_column(),
            pl.col("valid").alias("valid% change"),
            pl.col("tokens").alias("tokens change"),
        )
    )
    note = (
        "Each change is on the sentences that both recipes labelled. Tokens: prompt and reply, per sentence."
    )
    note += _significance_note(frame)
    return ReportTable.of("Constrained minus free decoding", frame, note, 1, BY_CORPUS_AND_MODEL)


def guidance_table(findings: Findings) -> ReportTable:
    """Compares each guided cell with its guide."""
    by_id = {row["id"]: row for row in findings.main_cells.iter_rows(named=True)}
    guided = findings.main_cells.filter(decoding="guided")
    pairs = findings.comparisons.filter(among("a", guided["id"]), kind="floor")
    with_guide = [is_guide_of(by_id[b], by_id[a]) for a, b in pairs.select("a", "b").rows()]
    gains = pairs.filter(pl.Series(with_guide, dtype=pl.Boolean)).select("delta", "ci", id="a")
    rows = guided.drop_nulls("sent_share").join(gains, on="id", how="left")
    frame = rows.sort("data", "split", "model", "sent_share", "name").select(
        *cell_columns(),
        (100 * pl.col("sent_share")).alias("sent%"),
        (100 * pl.col("model_share")).alias("model%"),
        pl.col(findings.f1).alias("F1"),
        pl.col("delta").alias("gain"),
        interval_column("ci"),
    )
    note = (
        "Sent%: sentences that were sent to the model. Model%: predicted spans that the model decided. "
        "Gain: F1 minus that of the guide tagger alone."
    )
    return ReportTable.of("F1 by share of sentences sent", frame, note, 1, BY_CORPUS_AND_MODEL)


def rule_gains_table(findings: Findings) -> ReportTable:
    cells = findings.all_cells
    without = cells.select(without="id", f1_without=findings.f1)
    rows = cells.join(findings.rule_gains, left_on="id", right_on="cell", maintain_order="left")
    frame = rows.join(without, on="without", maintain_order="left").select(
        *cell_columns(),
        pl.col(findings.f1).alias("F1"),
        pl.col("f1_without").alias("without rules"),
        "gain",
        interval_column("ci"),
        yes_or_no("significant"),
    )
    note = "Gain: F1 with the rules minus F1 without them. The interval is from a paired bootstrap."
    return ReportTable.of("What the rules gain", frame, note, 1, BY_CORPUS_AND_MODEL)


def tuning_gains_table(findings: Findings) -> ReportTable:
    gains = findings.tuning_gains.drop("sentences").with_row_index("pair")
    prompted = gains.select("pair", cell="prompted").unique("cell", maintain_order=True)
    both = pl.concat([prompted, gains], how="diagonal").sort("pair", maintain_order=True)
    frame = both.join(findings.cells, left_on="cell", right_on="id", maintain_order="left").select(
        hints(data="data", split="split"),
        corpus_column(),
        "model",
        marked_incomplete(pl.col("name")).alias("recipe"),
        pl.col(findings.f1).alias("F1"),
        "gain",
        interval_column("ci"),
        pl.col("tokens_per_sentence").alias("tokens"),
        pl.col("sentences_per_second").alias("sentences/s"),
    )
    note = (
        "Each row is a model's best recipe. Gain: the tuned model's F1 minus that of its base model with "
        "prompting. The interval is from a paired bootstrap. Tokens: prompt and reply, per sentence."
    )
    return ReportTable.of("Tuned or prompted", frame, note, 1, ("corpus",))


def curves_table(findings: Findings) -> ReportTable:
    curves = findings.curves
    sized = curves["train_size"].n_unique() > 1
    redrawn = bool(curves["deviation"].count())
    frame = curves.select(
        *model_columns(),
        pl.col("name").alias("recipe"),
        *[pl.col("train_sentences").alias("train")] * sized,
        *["draws"] * redrawn,
        pl.col("f1").alias("F1"),
        interval_column("ci"),
        *[pl.col("deviation").alias("SD"), pl.col("lowest", "highest")] * redrawn,
    )
    note = (
        "F1: the mean over the draws, which are random repeats. The interval shows the uncertainty from the "
        "choice of scored sentences. SD: the standard deviation between draws."
    ) * redrawn
    return _of_complete_cells("Learning curve" if sized else "Spread over draws", frame, note, findings)


def effects_table(findings: Findings) -> ReportTable:
    effects = findings.effects
    largest = effects.unique(["data", "split", "model", "axis"], keep="first", maintain_order=True)
    redrawn = [
        pl.col("redraw_deviation").alias("redraw SD"),
        pl.format("{} of {}", "draws_agreeing", "draws").alias("draws"),
    ]
    frame = largest.select(
        *model_columns(value="effect", interval="simultaneous_ci", significant="significant"),
        pl.col("axis").alias("setting"),
        *("better", "worse", "effect"),
        interval_column("simultaneous_ci"),
        yes_or_no("significant"),
        *redrawn * bool(effects["redraw_deviation"].count()),
    )
    note = (
        "Effect: the largest difference in F1 between two values of the setting, averaged over the pairs of "
        "recipes that differ only in that setting. The intervals are corrected for multiple comparisons."
    )
    if "draws" in frame.columns:
        note += (
            " Redraw SD: the standard deviation of a recipe's F1 between draws. "
            "Draws: how many draws favour the better value."
        )
    return _of_complete_cells("Which setting matters", frame, note, findings)


def stability_table(findings: Findings) -> ReportTable:
    frame = findings.format_stability.select(
        *model_columns(),
        "setting",
        pl.col("best_here").alias("best here"),
        pl.format("{} - {}", "best_overall", "rival").alias("pair"),
        "lead",
        interval_column("simultaneous_ci"),
        yes_or_no("significant"),
    )
    note = (
        "Lead: the F1 of the overall best format, minus that of the best other format in this setting. "
        "The intervals are corrected for multiple comparisons."
    )
    return _of_complete_cells("Best format by setting", frame, note, findings)


def _of_complete_cells(title: str, frame: pl.DataFrame, note: str, findings: Findings) -> ReportTable:
    if not findings.complete:
        note += " Systems with incomplete results are left out."
    return ReportTable.of(title, frame, note, 1, BY_CORPUS_AND_MODEL)
