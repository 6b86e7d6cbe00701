"""Predictions in; scores, intervals, selection and the report out. Nothing here uses the network."""

from .counts import Metric
from .report import Report, analyse
from .results import Results
from .scoring import Score, score_mentions
from .table import Table

__all__ = ["Metric", "Report", "Results", "Score", "Table", "analyse", "score_mentions"]
