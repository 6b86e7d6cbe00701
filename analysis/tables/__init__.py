"""The report's tables. Each is defined once, for the terminal, the exports and the page.

To add one, write a function from `Findings` to a `ReportTable`, and name it in `report_tables`.
"""

from dataclasses import replace

from ..findings import Findings
from ..wording import unit_of
from . import comparisons, intents, paper, scores
from .columns import ReportTable
from .scores import seeds_table
from .table import FORMULA

__all__ = ["FORMULA", "report_tables", "seeds_table"]

# Any other table is left out when it has no rows.
_ALWAYS_PRESENT = ("scores", "comparisons", "details", "costs", "errors", "signatures")
# These tables show F1 whatever the metric, or have a user's names in their title, so "F1" stays in them.
_WITH_F1_UNDER_ANY_METRIC = ("scores", "comparisons", "selection", "details")


def report_tables(findings: Findings) -> dict[str, ReportTable]:
    """By name, in the order in which they are shown."""
    tables = {
        "scores": scores.scores_table(findings),
        "comparisons": comparisons.comparisons_table(findings),
        "intents": intents.intents_table(findings),
        "intent_differences": intents.intent_differences_table(findings),
        "intent_confusions": intents.intent_confusions_table(findings),
        **({"selection": scores.selection_table(findings)} if findings.selections else {}),
        **paper.format_tables(findings),
        "dev_choices": scores.dev_choices_table(findings),
        **paper.dev_tables(findings),
        "curves": comparisons.curves_table(findings),
        "effects": comparisons.effects_table(findings),
        "format_stability": comparisons.stability_table(findings),
        "decoding": comparisons.decoding_table(findings),
        "guidance": comparisons.guidance_table(findings),
        "rule_gains": comparisons.rule_gains_table(findings),
        "tuning_gains": comparisons.tuning_gains_table(findings),
        "leniency": scores.leniency_table(findings),
        "confidence": scores.confidence_table(findings),
        "suspect_gold": scores.suspect_gold_table(findings),
        "details": scores.details_table(findings),
        "costs": scores.costs_table(findings),
        "errors": scores.errors_table(findings),
        "confusions": scores.confusions_table(findings),
        "signatures": scores.signatures_table(findings),
    }
    unit = unit_of(findings.metric)
    return {
        name: table if name in _WITH_F1_UNDER_ANY_METRIC else _in_unit(table, unit)
        for name, table in tables.items()
        if len(table.frame) or name in _ALWAYS_PRESENT
    }


def _in_unit(table: ReportTable, unit: str) -> ReportTable:
    """Tables are worded for F1. Under intent or frame accuracy, this replaces "F1" with "accuracy"."""

    def reworded(text: str) -> str:
        return text.replace("F1", unit)

    title, frame = reworded(table.title), table.frame.rename(reworded)
    return replace(table, title=title[:1].upper() + title[1:], frame=frame, note=reworded(table.note))
