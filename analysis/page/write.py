"""Put the template, the style, the scripts and a report's data into one file."""

from importlib.resources import files
from pathlib import Path

import jinja2
import polars as pl
from markupsafe import Markup

from ..findings import Findings
from ..wording import METRIC_NAMES, counted
from .data import page_data
from .sample import script_json

# Each uses only those before it.
_SCRIPTS = ("state", "elements", "chart", "answer", "scores", "plots", "labels", "sentences", "main")


def write_page(report: Findings, path: Path) -> None:
    folder = files(__package__)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    corpora = pl.concat([report.cells, report.floors])["data"].unique().sort().to_list()
    models = report.cells["model"].drop_nulls().unique().sort().to_list()
    who = models[0] if len(models) == 1 else f"{len(models)} models" if models else "Systems"
    page = environment.from_string((folder / "report.html").read_text("utf-8")).render(
        report=report,
        subject=f"{who} on {corpora[0] if len(corpora) == 1 else f'{len(corpora)} corpora'}",
        corpora=corpora,
        models=models,
        metric=METRIC_NAMES[report.metric],
        counted=counted,
        data=Markup(script_json(page_data(report))),
        css=Markup((folder / "report.css").read_text("utf-8")),
        js=Markup("\n".join((folder / "scripts" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
