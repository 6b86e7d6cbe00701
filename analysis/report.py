"""An analysis as files, JSON, a page or a notebook's output."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import polars as pl

from .findings import Findings
from .tables.export import EXPORT_FORMATS, export


@dataclass(frozen=True, eq=False)
class Report(Findings):
    """Scores run from 0 to 100, and rates from 0 to 1. Both are null for a cell without predictions."""

    def export(self, folder: str | Path, formats: Iterable[str] = EXPORT_FORMATS) -> list[Path]:
        """Write every table as any of "markdown", "latex", "csv" and "parquet", and return the files."""
        frames = {
            "all_cells": pl.concat([self.cells, self.floors]),
            "all_comparisons": self.comparisons,
            "all_labels": self.labels,
        } | {f"all_{name}": frame for name, frame in self._further().items() if len(frame)}
        return export(self.tables, frames, Path(folder), formats)

    def write_html(self, path: str | Path) -> None:
        """Write one page that works offline."""
        # jinja2 is slow to import.
        from .page.write import write_page

        write_page(self, Path(path))

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        labels = self.labels.partition_by("cell", as_dict=True, include_key=False)

        def with_labels(cells: pl.DataFrame) -> list[dict[str, Any]]:
            return [
                row
                | {
                    "settings": json.loads(row["settings"]),
                    "labels": labels.get((row["id"],), pl.DataFrame()).to_dicts(),
                }
                for row in cells.to_dicts()
            ]

        selected = [selection.to_dict() for selection in self.selections]
        return {
            "complete": self.complete,
            "metric": self.metric,
            "match": self.match,
            "verdicts": self.verdicts,
            "notes": list(self.notes),
            "cells": with_labels(self.cells),
            "floors": with_labels(self.floors),
            "comparisons": self.comparisons.to_dicts(),
            **{name: frame.to_dicts() for name, frame in self._further().items()},
            **({"selected": selected} if selected else {}),
        }

    def _repr_html_(self) -> str:
        """For a notebook. The page would put megabytes of sentences into it."""
        verdicts = [f"<p><strong>{escape(text)}</strong></p>" for text in self.verdicts]
        notes = [f"<p>{escape(text)}</p>" for text in self.notes]
        parts = [*verdicts, *(table._repr_html_() for table in self.main_tables), *notes]
        # Those classes keep MathJax from reading a label with dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _further(self) -> dict[str, pl.DataFrame]:
        names = ("curves", "effects", "format_stability", "confidence", "suspect_gold")
        return {name: getattr(self, name) for name in names}
