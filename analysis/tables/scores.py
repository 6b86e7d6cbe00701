"""Tables with a row for each cell: scores, selection, costs, errors and other details."""

import math
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ..cells import ERRORS
from ..comparisons import is_baseline_for
from ..counts import INTENT_METRICS
from ..findings import Findings
from ..wording import METRIC_NAMES, join_names, unit_of
from .columns import (
    BY_CORPUS_AND_MODEL,
    NO_MODEL,
    RUN,
    ReportTable,
    cell_columns,
    corpus_column,
    hints,
    interval_column,
    marked_incomplete,
    run_column,
    top_confusions,
)
from .table import Table

_BASELINE_NOTES = {
    "copy": "Copy examples: a baseline that marks values found in similar training sentences.",
    "counts": "Counts: a baseline that labels a phrase by how often the training data labels it.",
    "crf": "CRF: a baseline tagger that is trained on the same data.",
}
_MAX_CONFUSIONS = 5
_CLEANED = (
    "Cleaned: the same score after dropping each prediction whose label is unknown, "
    "or whose value is not in the sentence."
)
_SEEN_AND_NEW = "Seen: recall on values that are labelled in the training data. New: recall on other values."


def scores_table(findings: Findings, brief: bool = False) -> ReportTable:
    """With `brief`, "cleaned" is left out where it equals the main score, and "cut%" where it is 0."""
    metric, cells = findings.metric, findings.mean_cells
    rows = _under_each_model(cells).sort(
        "data", "split", "section", -pl.col(findings.f1), "baseline", "name", nulls_last=True
    )
    if_model = pl.when(pl.col("model").is_not_null())
    other_metrics = {"micro": "micro", "macro": "macro", "sentence": "sent."}
    other_metrics.pop(metric, None)
    frame = rows.select(
        hints(
            data="data", split="split", model="section", cell="id", value=findings.f1, interval=f"{metric}_ci"
        ),
        run_column("section"),
        marked_incomplete(pl.col("name")).alias("recipe"),
        pl.col("sentences").alias("n"),
        pl.col(findings.f1).alias(metric),
        interval_column(f"{metric}_ci"),
        *(pl.col(f"{name}_f1").alias(heading) for name, heading in other_metrics.items()),
        pl.col(f"cleaned_{findings.f1}").alias("cleaned"),
        if_model.then(100 * pl.col("valid_rate")).alias("valid%"),
        if_model.then(100 * pl.col("truncated_rate")).alias("cut%"),
    )
    note = (
        "F1 on n sentences: over all spans (micro), averaged over labels (macro), and averaged over "
        "sentences (sent.)."
    )
    if metric in INTENT_METRICS:
        note = f"{metric.capitalize()}: {METRIC_NAMES[metric]}. {note}"
    if brief and (frame["cleaned"] == frame[metric]).all():
        frame = frame.drop("cleaned")
    else:
        note += f" {_CLEANED}"
    if rows["model"].is_null().all():
        frame = frame.drop("valid%", "cut%")
    else:
        note += " Valid%: replies that follow the format exactly."
        if brief and not frame["cut%"].sum():
            frame = frame.drop("cut%")
        else:
            note += " Cut%: replies that were cut off at the token limit."
    if (cells["model_share"] < 1).any():
        frame = frame.with_columns((100 * rows["model_share"]).alias("model%"))
        note += " Model%: predicted spans that the model decided. The guide tagger decided the rest."
    if rows["seen_values"].count():
        frame = frame.with_columns(seen=rows["seen_value_recall"], new=rows["new_value_recall"])
        note += f" {_SEEN_AND_NEW}"
    if (cells["draws"] > 1).any():
        frame = frame.with_columns(draws=rows["draws"])
        note += " Draws: the number of random repeats that the scores are averaged over."
    if findings.all_cells.filter(~pl.col("main"), pl.col("repeat").fill_null(0) == 0).height:
        note += " Smaller training sizes are not shown."
    baselines = cells.filter("baseline")["system"]
    note += "".join(f" {text}" for system, text in _BASELINE_NOTES.items() if system in baselines)
    return ReportTable.by_run("Scores", frame, note)


def _under_each_model(cells: pl.DataFrame) -> pl.DataFrame:
    """Adds `section`, the model to list a row under. A system without a model is repeated under each."""
    listed = []
    for _, split in cells.group_by("data", "split", maintain_order=True):
        rows = split.to_dicts()
        models = list(dict.fromkeys(row["model"] for row in rows if row["model"])) or [None]
        for row in rows:
            sections = [row["model"]] if row["model"] else models
            if row["baseline"]:
                served = {
                    each["model"] for each in rows if not each["baseline"] and is_baseline_for(row, each)
                }
                sections = [model for model in models if model in served] or models
            listed += [(row["id"], section) for section in sections]
    frame = pl.DataFrame(listed, {"id": pl.String, "section": pl.String}, orient="row")
    return cells.join(frame, on="id", maintain_order="left")


def selection_table(findings: Findings) -> ReportTable:
    rows = [
        {
            "data": each.data,
            "split": each.split,
            "model": each.model,
            "id": candidate.cell,
            RUN: " on ".join(filter(None, [each.model, f"{each.data} {each.split}"]))
            + ("" if each.complete else " (incomplete)"),
            "candidate": candidate.name,
            "n": candidate.sentences,
            unit_of(each.metric): candidate.f1,
            "to winner": candidate.delta,
            "best%": 100 * candidate.chance_best,
            "loss": candidate.expected_loss,
            "tokens": candidate.tokens_per_sentence,
            "outcome": "chosen" if candidate is each.winner else "tied" if candidate.tied else "worse",
        }
        for each in findings.selections
        for candidate in each.candidates
    ]
    frame = pl.DataFrame(rows, infer_schema_length=None).select(
        hints(data="data", split="split", model="model", cell="id"),
        pl.exclude("data", "split", "model", "id"),
    )
    strategies = join_names(sorted({each.strategy for each in findings.selections}), "and")
    note = (
        f"The candidate with the highest score is chosen (--strategy {strategies}). Baselines are not "
        "candidates. To winner: the difference from the chosen candidate. "
        "Best%: the probability that the candidate is the best. "
        f"Loss: the expected {unit_of(findings.metric)} lost by choosing it. Tokens: per sentence."
    )
    return ReportTable.by_run("Selection", frame, note)


def leniency_table(findings: Findings) -> ReportTable:
    f1, strict = pl.col(findings.f1), pl.col(f"strict_{findings.f1}")
    cells = findings.cells.filter("main").filter(strict.is_not_null(), (pl.col("valid_rate") < 1).any())
    frame = cells.select(
        *cell_columns(),
        (100 * pl.col("valid_rate")).alias("valid%"),
        f1.alias("F1"),
        strict.alias("strict F1"),
        (f1 - strict).alias("gain"),
    )
    note = "Strict F1: the score if each reply that does not follow the format exactly is treated as empty."
    return ReportTable.of("F1 gained by lenient parsing", frame, note, 1, BY_CORPUS_AND_MODEL)


def confidence_table(findings: Findings) -> ReportTable:
    points = findings.confidence.filter(pl.col("min_confidence").is_in([0.0, 0.5, 0.8, 0.9, 0.99]))
    rows = findings.main_cells.join(
        points, left_on="id", right_on="cell", suffix="_kept", maintain_order="left_right"
    )
    frame = rows.select(
        *cell_columns(),
        pl.col("confidence_auroc").alias("AUROC"),
        pl.col("min_confidence").alias("threshold"),
        (100 * pl.col("coverage")).alias("kept%"),
        pl.col("precision_kept").alias("precision"),
    )
    note = (
        "Kept%: predicted spans that --min-confidence would keep at this threshold. Precision: of the kept "
        "spans. AUROC: the probability that a correct span has a higher confidence than a wrong span."
    )
    return ReportTable.of("Precision by confidence", frame, note, sections=BY_CORPUS_AND_MODEL)


def suspect_gold_table(findings: Findings) -> ReportTable:
    suspects = findings.suspect_gold
    frame = suspects.select(
        hints(data="data", split="split", model=pl.lit(None, pl.String)),
        corpus_column(),
        *_unless_empty(suspects, {name: name for name in ("file", "line", "id")}),
        pl.col("sentence").alias("row"),
        "text",
        pl.format("{}: {}", "label", "value").fill_null("(nothing)").alias("predicted"),
        pl.col("gold").fill_null("(nothing)"),
        "confidence",
    )
    note = "The best systems all disagree with these gold labels. Row: the sentence's index in its split."
    return ReportTable.of("Likely errors in the gold", frame, note, sections=("corpus",))


def confusions_table(findings: Findings) -> ReportTable:
    frame = top_confusions(findings.main_cells, findings.confusions, _MAX_CONFUSIONS)
    note = f"Count: gold spans that were given the wrong label. Each system has up to {_MAX_CONFUSIONS} rows."
    return ReportTable.of("Most frequent confusions", frame, note, sections=BY_CORPUS_AND_MODEL)


def dev_choices_table(findings: Findings) -> ReportTable:
    models = findings.cells["model"].drop_nulls().unique().to_list()
    everyone = "all models" if len(models) > 1 else next(iter(models), NO_MODEL)
    frame = findings.dev_sufficiency.select(
        hints(data="corpus", model="model"),
        pl.col("model").fill_null(everyone),
        "corpus",
        pl.col("chosen").alias("best on dev"),
        pl.col("best").alias("best on test"),
        "oracle",
        "random",
        *(pl.col(share).alias(f"Max-on-Dev {share}") for share in ("100%", "20%")),
    )
    note = (
        "Each figure is a test F1. Oracle: of the system that is best on test. Random: the mean over all "
        "systems, including taggers and baselines. Max-on-Dev: of the system that is best on 100% or 20% of "
        "the scored dev sentences."
    )
    return ReportTable.of("Best system on dev and on test", frame, note, decimals=1)


def details_table(findings: Findings) -> ReportTable:
    recalls = {
        "seen_value_recall": "seen recall",
        "new_value_recall": "new recall",
        "nested_recall": "nested recall",
    }
    frame = findings.all_cells.select(
        *cell_columns(),
        "precision",
        "recall",
        *_unless_empty(findings.all_cells, recalls),
        pl.col(f"cleaned_{findings.f1}").alias(f"cleaned {unit_of(findings.metric)}"),
        pl.col("in_train").alias("in train"),
        pl.col("unseen_micro_f1").alias("unseen F1"),
    )
    note = (
        f"{_SEEN_AND_NEW} Nested: recall on gold spans that overlap another. {_CLEANED} "
        "In train: scored sentences that also occur in the training data. "
        "Unseen F1: micro F1 without those sentences."
    )
    return ReportTable.of("Precision and recall", frame, note, 1, BY_CORPUS_AND_MODEL)


def costs_table(findings: Findings) -> ReportTable:
    cells = findings.all_cells.filter(~pl.col("baseline") | pl.col("sentences_per_second").is_not_null())
    cells = cells.with_columns(cost=1000 * pl.col("cost") / pl.col("sentences"))
    optional = {
        "cost": "cost",
        "sentences_per_second": "sentences a second",
        "training_seconds": "training seconds",
    }
    frame = cells.select(
        *cell_columns(),
        pl.col("tokens_per_sentence").alias("tokens"),
        (100 * pl.col("cached_share")).alias("cached%"),
        pl.col("seconds_per_sentence").alias("latency"),
        *_unless_empty(cells, optional),
    )
    note = (
        "Tokens: prompt and reply tokens per sentence. Cached%: prompt tokens that the server had cached. "
        "Latency: mean seconds per sentence, including time in the server's queue. "
        "Cost: per 1,000 sentences, if prices were given."
    )
    table = ReportTable.of("Tokens and cost", frame, note, sections=BY_CORPUS_AND_MODEL)
    # The lowest cost gets three significant digits.
    lowest = min(filter(None, cells["cost"]), default=1)
    return replace(table, column_decimals={"cost": max(2, 2 - math.floor(math.log10(lowest)))})


def errors_table(findings: Findings) -> ReportTable:
    counts = (pl.col("errors").struct[kind].alias(kind.replace("_", " ")) for kind in ERRORS)
    frame = findings.all_cells.select(*cell_columns(), "sentences", *counts)
    note = (
        'The columns "invalid syntax", "cut off", "rejected" and "no answer" count replies. The other kinds '
        "count spans. A gold span with a wrong label or boundary is not also counted as missed."
    )
    return ReportTable.of("Errors by kind", frame, note, sections=BY_CORPUS_AND_MODEL)


def signatures_table(findings: Findings) -> ReportTable:
    frame = findings.all_cells.select(*cell_columns(), "signature")
    return ReportTable.of(
        "Signatures", frame, "The settings behind each score.", sections=BY_CORPUS_AND_MODEL
    )


def _unless_empty(cells: pl.DataFrame, headings: dict[str, str]) -> list[pl.Expr]:
    """The columns of `headings` that have any value, each renamed to its heading."""
    return [pl.col(name).alias(heading) for name, heading in headings.items() if cells[name].count()]


def seeds_table(runs: Sequence[tuple[str, pl.DataFrame]]) -> Table:
    """Averages tuned models that differ only in their seed. Each run is a setting and its `Report.cells`."""
    cells = pl.concat(frame.with_columns(setting=pl.lit(setting)) for setting, frame in runs)
    frame = cells.group_by("setting", "split", "decoding", maintain_order=True).agg(
        seeds=pl.len(),
        sentences=pl.col("sentences").min(),
        micro_f1=pl.col("micro_f1").mean(),
        deviation=pl.col("micro_f1").std(),
        complete=pl.col("complete").all(),
    )
    return Table("Tuned models", frame, "Each score is the mean over seeds, with its standard deviation.", 1)
