"""Everything that an analysis found. The tables, the page and `Report` are built from it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from .cells import SCORED_CELLS
from .comparisons import COMPARISONS
from .confusions import label_confusions
from .counts import Metric, Tally, column_of
from .explanations import breakdown, explain
from .gold import GoldCheck
from .matching import Match
from .recommendation import Recommendation, Recommender
from .results import Results
from .selection import Selection, dev_choices
from .sufficiency import SUFFICIENCY, sufficiency
from .verdicts import Verdict
from .wording import join_names, subject


@dataclass(frozen=True, eq=False)
class Findings:
    cells: pl.DataFrame
    floors: pl.DataFrame
    comparisons: pl.DataFrame
    labels: pl.DataFrame
    curves: pl.DataFrame
    """Each recipe's mean F1 and its spread over draws, at each training size."""
    effects: pl.DataFrame
    """The difference in F1 between each two values of a setting, with the other settings fixed."""
    format_stability: pl.DataFrame
    confidence: pl.DataFrame
    """Each cell's precision and coverage at a range of confidence thresholds."""
    suspect_gold: pl.DataFrame
    """Likely errors in the gold, with their file, line and id."""
    rule_gains: pl.DataFrame
    """The F1 of each cell that has rules, minus that of the same system without them."""
    tuning_gains: pl.DataFrame
    """Each tuned chat model against the same model prompted, in F1, tokens and speed."""
    error_causes: pl.DataFrame
    """Each cell's false positives and false negatives, by kind of error, gold label and predicted label."""
    intent_confusions: pl.DataFrame
    """For each cell, how many sentences of each gold intent were given each other intent."""
    intent_comparisons: pl.DataFrame
    """As `comparisons`, in intent accuracy and in frame accuracy. `metric` says which."""
    selections: tuple[Selection, ...]
    metric: Metric
    seed: int
    drop_invalid: bool
    match: Match
    _verdicts: tuple[Verdict, ...] = field(repr=False)
    _recommender: Recommender = field(repr=False)
    _gold_checks: tuple[GoldCheck, ...] = field(repr=False)
    _results: Results = field(repr=False)
    _tallies: Mapping[str, Tally] = field(repr=False)

    @property
    def complete(self) -> bool:
        return self.cells["complete"].all() and self.floors["complete"].all()

    @cached_property
    def recommendations(self) -> list[Recommendation]:
        """For each corpus, the system to use, among every model, tagger and baseline."""
        return self._recommender.recommendations()

    @cached_property
    def _recommendations_by_model(self) -> dict[str | None, list[Recommendation]]:
        """Under None, the overall recommendations. Under a model, those among its recipes and the taggers."""
        models = self.cells["model"].drop_nulls().unique(maintain_order=True).to_list()
        by_model = {model: self._recommender.recommendations(model) for model in models if len(models) > 1}
        return {None: self.recommendations, **by_model}

    @cached_property
    def confusions(self) -> pl.DataFrame:
        """For each cell, how many spans of each gold label were given each other label."""
        return label_confusions(self.error_causes)

    def breakdown(self, a: str, b: str) -> pl.DataFrame:
        """Cell a's micro F1 minus cell b's, split into a `share` for each cause of error.

        The columns `a` and `b` count the two cells' errors, on the sentences that both have.
        """
        return breakdown(self._results, a, b, self.match, self.drop_invalid)

    @cached_property
    def explanations(self) -> list[str]:
        """For each corpus, why the nearest candidates lose to the recommended one, and the top confusion."""
        sentences = []
        for choice in self.recommendations:
            cells = self.mean_cells.filter(~pl.col("baseline") | (pl.col("id") == choice.cell))
            ranked = cells.filter(data=choice.data, split=choice.split).drop_nulls(self.f1)
            if explained := explain(choice.cell, ranked.to_dicts(), self.confusions, self.breakdown):
                sentences.append(f"On {choice.data} {choice.split}: {' '.join(explained)}")
        return sentences

    @property
    def verdicts(self) -> list[str]:
        """For each corpus and split, a finding that compares the models, and one on each model's recipes.

        The findings on learning curves and on the effects of settings come last.
        """
        return [verdict.text for verdict in self._verdicts if verdict.topic != "model curve"]

    @property
    def main_verdicts(self) -> list[Verdict]:
        """The verdicts to print. A verdict on taggers alone would repeat the recommendation."""
        hidden = ["model curve", *["taggers"] * bool(self.recommendations)]
        return [verdict for verdict in self._verdicts if verdict.topic not in hidden]

    @property
    def results(self) -> Results:
        return self._results

    @cached_property
    def notes(self) -> tuple[str, ...]:
        on_systems = notes_on(self.all_cells, self._results.predictions)
        return (*self._results.notes, *on_systems)

    @cached_property
    def all_cells(self) -> pl.DataFrame:
        """The candidates, and then the baselines."""
        return pl.concat([self.cells, self.floors])

    @property
    def main_cells(self) -> pl.DataFrame:
        """The candidates and baselines of the main training sample."""
        return self.all_cells.filter("main")

    @cached_property
    def mean_cells(self) -> pl.DataFrame:
        """`main_cells`, with each score averaged over the cell's draws, and their number in `draws`."""
        means = {
            cell.row["id"]: cell.row for each in self._recommender.splits.values() for cell in each.cells
        }
        rows = [row | {"draws": 1} | means.get(row["id"], {}) for row in self.main_cells.to_dicts()]
        return pl.DataFrame(rows, {**SCORED_CELLS, "draws": pl.Int64})

    @property
    def mean_comparisons(self) -> pl.DataFrame:
        """The comparisons between `mean_cells`."""
        rows = [row for each in self._recommender.splits.values() for row in each.comparisons]
        return pl.DataFrame(rows, COMPARISONS)

    @property
    def f1(self) -> str:
        """The name of the cells' column that holds the chosen metric."""
        return column_of(self.metric)

    @cached_property
    def dev_choices(self) -> pl.DataFrame:
        return dev_choices(self.cells.filter("main"), self._tallies, self.metric, self.seed)

    @cached_property
    def dev_sufficiency(self) -> pl.DataFrame:
        """As `dev_choices`, but among all the systems that a recommendation considers."""
        cells = self.all_cells.to_dicts()
        rows = [
            sufficiency(choice, model, cells, self._tallies, self.metric, self.seed)
            for model, choices in self._recommendations_by_model.items()
            for choice in choices
        ]
        return pl.DataFrame(list(filter(None, rows)), SUFFICIENCY)


def notes_on(cells: pl.DataFrame, predictions: pl.DataFrame) -> Iterator[str]:
    """Notes on systems that cannot predict nested spans, and on replies without an answer."""
    flat = cells.filter("main", pl.col("recall_ceiling") < 100)
    for (data, split), group in flat.group_by("data", "split", maintain_order=True):
        ceiling = group.sort("sentences")["recall_ceiling"][-1]
        names = join_names(group["name"].unique().sort().to_list(), "and")
        yield (
            f"{data} {split}: some gold spans overlap, but {names} cannot predict overlapping spans. "
            f"This limits recall to {ceiling:.1f}, and F1 to about {200 * ceiling / (100 + ceiling):.1f}."
        )
    places = cells.select("model", "data", "split", cell="id")
    faults = predictions.select("cell", "fault").drop_nulls().join(places, on="cell").sort(places.columns[:3])
    for (model, data, split), group in faults.group_by("model", "data", "split", maintain_order=True):
        causes = ", ".join(
            f"{fault}: {count:,}" for fault, count in sorted(group["fault"].value_counts().rows())
        )
        where = subject(model, f"{data} {split}")
        yield f"{where}: no answer in {len(group):,} of its replies ({causes})."
