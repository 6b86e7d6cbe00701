"""Every format, free and grounded, and whether format matters more than wording."""

from collections import defaultdict
from itertools import combinations, product
from pathlib import Path

from counts import Counted
from figures import FORMATS, SMALL, markdown, matching, score, value

from slotbench.analysis.bootstrap import Estimate, estimate, simultaneous_intervals
from slotbench.analysis.counts import on_shared_sentences
from slotbench.client.config.recipe import Recipe

EVERY_FORMAT = (*FORMATS, "value-first", "json-records", "prose", "inline", "bio")
CORPORA = ("snips", "conll2003")
SHOTS = (10, 3)
WORDINGS = {"default": None} | {
    path.stem: path.read_text() for path in sorted(Path(__file__).with_name("wordings").glob("*.txt"))
}


def cell(data: str, format: str, shots: int = 10, wording: str = "default", **more) -> Counted | None:
    """None for one that has not been run."""
    recipe = Recipe(format=format, shots=shots, template=WORDINGS[wording], **more)
    return next(iter(matching(run="formats", data=data, model=SMALL, recipe=recipe.id)), None)


def every_format() -> str:
    rows = []
    for data, format, shots, wording in product(CORPORA, EVERY_FORMAT, SHOTS, WORDINGS):
        if free := cell(data, format, shots, wording):
            about, count = free.about, len(free.tally)
            grounded = cell(data, format, shots, wording, decoding="grounded")
            rows.append(
                [
                    *(f"`{data}` ({count})", f"`{format}`", wording, shots, score(free.tally)),
                    f"{value(free.tally) - about['strict_micro_f1']:+z.1f}",
                    score(grounded.tally) if grounded else "",
                    *(f"{about[tokens] / count:,.0f}" for tokens in ("prompt_tokens", "completion_tokens")),
                ]
            )
    header = ["Dev sample", "Format", "Wording", "Examples", "Free", "Gain from lenient parsing", "Grounded"]
    return markdown([*header, "Prompt tokens", "Reply tokens"], rows, names=3)


def effects() -> str:
    rows = []
    for data in CORPORA:
        cells = {(f, d): cell(data, f, decoding=d) for f, d in product(EVERY_FORMAT, ("free", "grounded"))}
        rows += _spreads(data, ("Format, of all 8", "Decoding"), cells)
    grid = {settings: cell(CORPORA[0], *settings) for settings in product(FORMATS, SHOTS, WORDINGS)}
    rows += _spreads(CORPORA[0], ("Format, of the paper's 3", "Examples", "Wording"), grid)
    return markdown(["Dev sample", "Setting", "Best", "Worst", "Difference in F1"], rows, names=4)


def _spreads(data: str, axes: tuple[str, ...], cells: dict[tuple, Counted | None]) -> list[list[object]]:
    """Each axis's best value over its worst, averaged over the other axes."""
    if not all(cells.values()):
        return []
    tallies = on_shared_sentences([each.tally for each in cells.values()])
    scores = dict(zip(cells, estimate(tallies, ["micro"], 0), strict=True))
    rows = []
    for at, axis in enumerate(axes):
        by_value = defaultdict(list)
        for settings, each in scores.items():
            by_value[settings[at]].append(each["micro"])
        means = {setting: Estimate.mean(own) for setting, own in by_value.items()}
        ranked = sorted(means, key=lambda setting: -means[setting].value)
        # The two are picked by their scores, so the interval is one that holds for every pair at once.
        pairs = list(combinations(ranked, 2))
        lead = simultaneous_intervals(means[a] - means[b] for a, b in pairs)[
            pairs.index((ranked[0], ranked[-1]))
        ]
        difference = "{:+z.1f} [{:z.1f}, {:z.1f}]".format(lead.value, *lead.simultaneous)
        rows.append([f"`{data}` ({len(tallies[0])})", axis, ranked[0], ranked[-1], difference])
    return rows
