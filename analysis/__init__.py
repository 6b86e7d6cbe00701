"""Predictions in; scores, intervals, selection and the report out. Nothing here uses the network."""

from .counts import Metric
from .matching import Match
from .recommendation import Recommendation
from .regression import Check, Regression, check_regression
from .report import Report, analyse
from .results import Resample, Results
from .scoring import IntentScore, Score, score_mentions
from .selection import Candidate, Selection, Strategy
from .tables.paper import spread_tables
from .tables.table import Table

__all__ = [
    "Candidate",
    "Check",
    "IntentScore",
    "Match",
    "Metric",
    "Recommendation",
    "Regression",
    "Report",
    "Resample",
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
