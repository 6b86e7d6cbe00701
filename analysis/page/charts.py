"""The page's two charts that need real axes, as inline SVG."""

import io
import warnings
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import polars as pl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "slotbench",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3af",
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e9ecf0",
    "legend.frameon": False,
}
_COLOURS = (
    *("#2563b0", "#d9730d", "#1b8a5a", "#b8336a", "#7450b8", "#8a6d1b", "#17a2b8"),
    *("#c0392b", "#1d2a44", "#7fb23a", "#e583b8", "#86b4e8", "#e0b400"),
)
_MARKERS = "osD^vPX<>p*h"
_GREY = "#667080"


def cost_chart(cells: pl.DataFrame, floors: pl.DataFrame, f1: str) -> Markup | None:
    """F1 against tokens for the cells of one split, or None if fewer than two have both."""
    cells = cells.drop_nulls([f1, "model", "tokens_per_sentence"])
    if len(cells) < 2:
        return None
    colours = dict(zip(cells["model"].unique().sort(), cycle(_COLOURS)))
    markers = dict(zip(cells["name"].unique().sort(), cycle(_MARKERS)))
    one_model, own_colours = len(colours) == 1, dict(zip(markers, cycle(_COLOURS)))

    def draw(axes: Axes) -> list[tuple[str, Line2D]]:
        for cell in cells.iter_rows(named=True):
            colour = own_colours[cell["name"]] if one_model else colours[cell["model"]]
            fill = "full" if cell["complete"] else "none"
            axes.plot(
                cell["tokens_per_sentence"],
                cell[f1],
                markers[cell["name"]],
                color=colour,
                fillstyle=fill,
                ms=7,
            )
        keys = [
            (name, _key(marker, own_colours[name] if one_model else _GREY))
            for name, marker in markers.items()
        ]
        if not one_model:
            keys += [(model, _key("o", colour)) for model, colour in colours.items()]
        for floor, dashes in zip(floors.drop_nulls(f1).iter_rows(named=True), cycle(["--", ":", "-."])):
            keys.append((floor["name"], axes.axhline(floor[f1], color=_GREY, linestyle=dashes, linewidth=1)))
        if not cells["complete"].all():
            keys.append(("incomplete", _key("o", _GREY, fillstyle="none")))
        axes.margins(0.1)
        axes.set(xlabel="Tokens a sentence, prompt and reply", ylabel="F1")
        return keys

    return _svg(draw)


def dev_fraction_chart(gaps: pl.DataFrame) -> Markup:
    """From the frame of the table `dev_fraction`."""
    shares = [int(column.rstrip("%")) for column in gaps.columns[1:]]

    def draw(axes: Axes) -> list[tuple[str, Line2D]]:
        keys = []
        for number, ((corpus, *lost), colour) in enumerate(zip(gaps.iter_rows(), cycle(_COLOURS)), 1):
            # The last row is the mean of the others.
            look: Any = {"color": "black", "lw": 2.4} if number == len(gaps) else {"color": colour, "lw": 1.2}
            keys.append((corpus, axes.plot(shares, lost, marker="o", ms=3, **look)[0]))
        axes.set(xlabel="Share of dev (%)", ylabel="Test F1 lost to the oracle", xticks=shares)
        axes.set_ylim(bottom=0)
        return keys

    return _svg(draw)


def _key(marker: str, colour: str, **look: Any) -> Line2D:
    return Line2D([], [], marker=marker, color=colour, linestyle="", **look)


def _svg(draw: Callable[[Axes], Sequence[tuple[str, Line2D]]]) -> Markup:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(10.5, 3.9))
        axes = figure.add_axes((0.06, 0.12, 0.64, 0.85))
        names, handles = zip(*draw(axes), strict=True)
        names = tuple(name if len(name) <= 40 else f"…{name[-39:]}" for name in names)
        figure.set_figheight(max(3.9, 0.2 * len(names) + 0.3))
        figure.legend(handles, names, loc="upper left", bbox_to_anchor=(0.71, 0.99))
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])
