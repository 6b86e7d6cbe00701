"""Predictions in; scores, intervals, selection and the report out. Nothing here uses the network."""

from .counts import Metric
from .export import EXPORT_FORMATS
from .format_tables import spread_tables
from .race import Round, race_round
from .report import Report, analyse
from .results import Results
from .scoring import Score, score_mentions
from .seeds import seeds_table
from .selection import Selection, Strategy, choose, slice_size
from .table import Table

__all__ = [
    "EXPORT_FORMATS",
    "Metric",
    "Report",
    "Results",
    "Round",
    "Score",
    "Selection",
    "Strategy",
    "Table",
    "analyse",
    "choose",
    "race_round",
    "score_mentions",
    "seeds_table",
    "slice_size",
    "spread_tables",
]
