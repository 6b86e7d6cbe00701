"""Predictions in; scores, intervals, selection and the report out. Nothing here uses the network."""

from .analyse import analyse
from .checks.regression import Check, Regression, check_regression
from .choice import Candidate, Selection, Strategy
from .counts import Metric
from .matching import Match
from .report import Report
from .results import Results
from .scoring import Score, score_mentions
from .tables.formats import spread_tables
from .tables.table import Table

__all__ = [
    "Candidate",
    "Check",
    "Match",
    "Metric",
    "Regression",
    "Report",
    "Results",
    "Score",
    "Selection",
    "Strategy",
    "Table",
    "analyse",
    "check_regression",
    "score_mentions",
    "spread_tables",
]
