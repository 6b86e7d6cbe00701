"""The report's charts. Each is defined once, for the page and for the exports."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from .comparisons import Row, is_baseline_for, is_guide_of, other_settings
from .curves import series_of
from .findings import Findings
from .selection import DEV_PERCENTAGES
from .svg import Plot, Point, Series, intervals_svg, plot_svg
from .wording import METRIC_NAMES, shared_words, unit_of

MAX_SERIES = 12
_MAX_LEVELS = 4
# By chart: the title of its horizontal axis, and a cell's value there.
_COSTS: dict[str, tuple[str, Callable[[Row], float | None]]] = {
    "time": (
        "Seconds per 1,000 sentences",
        lambda cell: cell["sentences_per_second"] and 1000 / cell["sentences_per_second"],
    ),
    "price": (
        "Cost per 1,000 sentences",
        lambda cell: cell["cost"] and 1000 * cell["cost"] / cell["sentences"],
    ),
    "tokens": (
        "Prompt and reply tokens per sentence",
        lambda cell: cell["tokens_per_sentence"] if cell["model"] else None,
    ),
}


@dataclass(frozen=True)
class Chart:
    name: str
    """scores, curve, time, price, tokens, guidance, confidence or dev."""
    data: str
    split: str | None
    svg: str
    note: str = ""


def charts(findings: Findings, model: str | None = None) -> list[Chart]:
    """Every chart that has something to show. With `model`, other models are left out."""
    everything = findings.all_cells
    # Numbered over the whole report, so that a system has one colour in every chart and view.
    keys = [*map(_system, findings.mean_cells.to_dicts() + everything.to_dicts())]
    keys += [name for column in ("model", "format") for name in everything[column].drop_nulls()]
    styles = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    found: list[Chart] = []
    for (data, split), cells in findings.mean_cells.group_by("data", "split", maintain_order=True):
        if model is None or model in cells["model"]:
            ranked = cells.drop_nulls(findings.f1).sort(findings.f1, descending=True, maintain_order=True)
            found += _View(findings, data, split, model, _of_model(ranked.to_dicts(), model), styles).charts()
    for row in findings.dev_sufficiency.filter(pl.col("model").eq_missing(model)).to_dicts():
        lost = [Point(share, row["oracle"] - row[f"{share}%"]) for share in DEV_PERCENTAGES]
        series = Series("The best system on a slice of dev", len(styles), lost, joined=True)
        plot = Plot([series], "Share of dev (%)", f"Test {unit_of(findings.metric)} lost", y_covers=[0])
        found.append(Chart("dev", row["corpus"], None, plot_svg(plot)))
    return found


def chart_files(findings: Findings) -> dict[str, str]:
    """By file name, such as `curve-atis-test.svg`."""
    files: dict[str, str] = {}
    for chart in charts(findings):
        stem = "-".join(filter(None, [chart.name, re.sub(r"[^\w.+-]", "_", chart.data)[:50], chart.split]))
        files[f"{stem}-{len(files)}.svg" if f"{stem}.svg" in files else f"{stem}.svg"] = chart.svg
    return files


def _system(cell: Row) -> Hashable:
    """Equal for one system on every corpus, at every training size, and whether or not it is a baseline."""
    return series_of({**cell, "baseline": False, "decoding": cell["model"] and cell["decoding"]})


def _of_model(cells: Sequence[Row], model: str | None) -> list[Row]:
    """Leaves out other models' recipes, and the baselines that belong only to those recipes."""
    own = [cell for cell in cells if model is None or cell["model"] in (model, None)]

    def is_foreign(baseline: Row) -> bool:
        served = [cell for cell in cells if is_baseline_for(baseline, cell)]
        return bool(served) and not any(cell["model"] in (model, None) for cell in served)

    return [cell for cell in own if not (model and cell["baseline"] and is_foreign(cell))]


def _grouped(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> dict[Hashable, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


@dataclass(frozen=True)
class _View:
    """One corpus and split, for all models or for one."""

    findings: Findings
    data: str
    split: str
    model: str | None
    cells: Sequence[Row]
    """The main cells, the best first."""
    styles: dict[Hashable, int]

    def charts(self) -> Iterator[Chart]:
        if self.cells:
            rows = [
                self._series(cell, [Point(cell[self.findings.f1], 0, "", ci, not cell["complete"])])
                for cell in self.cells
                for ci in [cell[f"{self.findings.metric}_ci"]]
            ]
            yield Chart(
                "scores", self.data, self.split, intervals_svg(rows, f"{self._f1}, with 95% intervals")
            )
        plots = {"curve": self._curve(), "guidance": self._guidance(), "confidence": self._confidence()}
        for name, plot in (plots | {name: self._cost(name) for name in _COSTS}).items():
            if plot.series:
                limit = len(plot.series) if name in _COSTS else MAX_SERIES
                note = f"Only the best {limit} of {len(plot.series)} lines are shown." * (
                    len(plot.series) > limit
                )
                svg = plot_svg(replace(plot, series=plot.series[:limit]))
                yield Chart(name, self.data, self.split, svg, note)

    @property
    def _f1(self) -> str:
        name = METRIC_NAMES[self.findings.metric]
        return name[0].upper() + name[1:]

    @property
    def _names_models(self) -> bool:
        return not self.model and self.findings.cells["model"].drop_nulls().n_unique() > 1

    def _name(self, cell: Row) -> str:
        name = f"{cell['model']}: {cell['name']}" if cell["model"] and self._names_models else cell["name"]
        return f"{name}{'' if cell.get('complete', True) else ' (incomplete)'}"

    def _series(self, cell: Row, points: Sequence[Point], joined: bool = False) -> Series:
        return Series(self._name(cell), self.styles[_system(cell)], points, joined, cell["baseline"])

    def _point(self, cell: Row, x: float) -> Point:
        return Point(x, cell[self.findings.f1], self._name(cell), hollow=not cell["complete"])

    def _curve(self) -> Plot:
        rows = self.findings.curves.filter(pl.col("train_sentences") > 0, data=self.data, split=self.split)
        own = [row for row in rows.to_dicts() if not self.model or row["model"] in (self.model, None)]
        lines = [line for line in _grouped(own, self._name).values() if len(line) > 1]
        series = []
        for line in sorted(lines, key=lambda line: -line[-1]["f1"]):
            points = [Point(p["train_sentences"], p["f1"], "", (p["lowest"], p["highest"])) for p in line]
            cell = self.findings.all_cells.row(by_predicate=pl.col("id") == line[-1]["cell"], named=True)
            series.append(self._series(cell | {"name": line[0]["name"]}, points, joined=True))
        return Plot(series, "Labelled sentences", self._f1, log=True)

    def _cost(self, name: str) -> Plot:
        title, cost = _COSTS[name]
        costs = {cell["id"]: value for cell in self.cells if (value := cost(cell))}
        costed = [cell for cell in self.cells if cell["id"] in costs]
        if len(costed) < 2:
            return Plot((), title, self._f1)
        # Where a legend of every system would be too long, recipes share the entry of their model or format.
        coarse = "model" if self._names_models else "format"
        groups = _grouped(costed, lambda cell: (len(costed) > MAX_SERIES and cell[coarse]) or (cell["id"],))
        series = [
            Series(key, self.styles[key], points) if isinstance(key, str) else self._series(cells[0], points)
            for key, cells in groups.items()
            for points in [[self._point(cell, costs[cell["id"]]) for cell in cells]]
        ]
        free = [cell for cell in self.cells if not cell["model"] and cell["id"] not in costs][:_MAX_LEVELS]
        series += [replace(self._series(cell, ()), level=cell[self.findings.f1]) for cell in free]
        return Plot(series, title, self._f1, log=name == "time")

    def _guidance(self) -> Plot:
        guided = [cell for cell in self.cells if cell["model"] and cell["decoding"] == "guided"]
        # Cells that differ only in their threshold lie on one line.
        lines = _grouped(guided, lambda cell: (cell["model"], other_settings(cell, "guide_threshold")))
        series = []
        for cells in lines.values():
            guides = [cell for cell in self.cells if is_guide_of(cell, cells[0])][:1]
            points = sorted(self._point(cell, 100 * (cell["sent_share"] or 0)) for cell in [*guides, *cells])
            name = shared_words([self._name(cell) for cell in cells])
            series.append(replace(self._series(cells[0], points, joined=True), name=name))
        return Plot(series, "Sentences sent to the model (%)", self._f1, x_covers=[0, 100])

    def _confidence(self) -> Plot:
        series = []
        for cell in self.cells:
            if cell["confidence_auroc"] is not None:
                name, curve = self._name(cell), self.findings.confidence.filter(cell=cell["id"])
                points = [
                    Point(100 * kept, precision, f"{name}, --min-confidence {threshold:g}")
                    for _, threshold, kept, precision in curve.iter_rows()
                ]
                line = self._series(cell, points, joined=True)
                series.append(replace(line, name=f"{name}, AUROC {cell['confidence_auroc']:.2f}"))
        return Plot(series, "Predicted spans kept (%)", "Precision", x_covers=[0, 100])
