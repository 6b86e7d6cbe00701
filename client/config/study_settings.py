"""The settings of a study, with their help. study.py expands them into recipes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ...server import ServerSettings
from ..core import Corpus
from ..data import ReadOptions
from ..llm.model import ClientLimits, Model, ModelSettings
from ..rules import Rules
from ..settings import (
    DATA,
    MODELS,
    OUTPUT,
    SCORING,
    SYSTEMS,
    Settings,
    same_as,
    setting,
)
from .functions import Function
from .recipe import PRESETS, Recipe

PAPER_FORMATS = ("json", "kv", "xml")
SplitName = Literal["train", "dev", "test"]


@dataclass(frozen=True, kw_only=True)
class DataSettings(Settings):
    """The labelled data of a study, or of fine-tuning."""

    data: Sequence[str | Path | Corpus] = setting(
        (),
        "The labelled data: files, folders, or corpus names. `client data` lists the names.",
        DATA,
        metavar="NAME|PATH",
        several="spaces",
        default_text="demo",
    )
    """`data`, `train`, `dev` and `test` also take data frames and lists of objects, as `load_corpus` does."""
    train: Path | None = setting(None, "The training split, which also supplies a prompt's examples.", DATA)
    dev: Path | None = setting(None, "The dev split.", DATA)
    test: Path | None = setting(None, "The test split.", DATA)
    reading: ReadOptions = field(default_factory=ReadOptions)
    """How to read the files."""
    limit: int | None = setting(None, "Score only a random sample of this many sentences.", DATA, minimum=1)


@dataclass(frozen=True, kw_only=True)
class StudySettings(ClientLimits, ModelSettings, DataSettings):
    """The fields of `Study`."""

    split: SplitName | Sequence[SplitName] = setting("test", "The splits to score.", DATA)
    seed: int = setting(0, "The random seed for samples, held-out splits and the bootstrap.", DATA, minimum=0)

    model: str | Model | Sequence[str | Model] | None = setting(
        None,
        "The language models. A Hugging Face name or a folder is started on this machine. With --url, "
        "give the names that the server uses.",
        MODELS,
        several="spaces",
        default_text="the one that is being served",
    )
    """If `models` is also given, only the models named here run, with their settings from `models`."""
    models: Sequence[str | Model] = setting((), "The models, each with its own settings.")
    server: ServerSettings = field(default_factory=ServerSettings)
    """How to start the models that are given by name. In a study file, it also supplies the defaults of each
    model's own `server`.
    """

    formats: Sequence[str | Path] = same_as(
        Recipe, "format", default=(), flag="--formats", default_text=",".join(PAPER_FORMATS)
    )
    decoding: Sequence[str] = same_as(Recipe, "decoding", default=(), default_text=Recipe.decoding)
    retrieval: Sequence[str] = same_as(Recipe, "retrieval", default=(), default_text=Recipe.retrieval)
    """If `formats`, `decoding` or `retrieval` is empty, it follows the paper's protocol."""
    presets: Sequence[str] = setting(
        (),
        "Ready-made prompt settings to evaluate. `best` lets a CRF guide the model, for accuracy. `fast` "
        "uses prompts that are cheap to serve.",
        SYSTEMS,
        choices=tuple(PRESETS),
        flag="--preset",
    )
    recipes: Sequence[Recipe] = setting(
        (),
        "Recipes to evaluate. A recipe holds all the settings of one system.",
        SYSTEMS,
        flag="--recipe",
        metavar="FILE",
        several="repeated",
    )
    """If only presets or recipes are given, the paper's protocol is not run."""
    shots: int | Sequence[int] = same_as(Recipe, "shots")
    shot_order: str = same_as(Recipe, "shot_order")
    per_label: int | None = same_as(Recipe, "per_label")
    reuse_valid: bool = same_as(Recipe, "reuse_valid")
    drop_invalid: bool = same_as(Recipe, "drop_invalid")
    temperature: float | Sequence[float] = same_as(Recipe, "temperature")
    template: str | Mapping[str, str | None] | Sequence[str | None] | None = same_as(
        Recipe, "template", several="repeated"
    )
    """Give its text, a list of texts, or a mapping from names to texts. None stands for the built-in prompt.
    """
    descriptions: Mapping[str, str] | Sequence[Mapping[str, str]] = same_as(
        Recipe, "descriptions", several="repeated"
    )
    guidelines: str | Sequence[str | None] | None = same_as(Recipe, "guidelines", several="repeated")
    """Give their text, or a list of texts to compare. None stands for no guidelines."""
    question: str = same_as(Recipe, "question")
    wording: Mapping[str, str] = same_as(Recipe, "wording")
    max_tokens: int | Literal["auto"] = same_as(Recipe, "max_tokens")
    extra_body: Mapping[str, Any] | Sequence[Mapping[str, Any]] = same_as(
        Recipe, "extra_body", several="repeated"
    )
    votes: int | Sequence[int] = same_as(Recipe, "votes")
    """If no temperature above 0 is given, the replies are sampled at 0.7."""
    confidence: bool = same_as(Recipe, "confidence")
    guide: str | Sequence[str] = same_as(Recipe, "guide")
    guide_threshold: float | Sequence[float] | None = same_as(Recipe, "guide_threshold")

    systems: Sequence[str | Function] = setting(
        (),
        "Systems to evaluate that need no language model: copy, counts, crf, rules, encoder, "
        "encoder:MODEL, or FILE.py:FUNCTION for your own function from texts to spans. `auto` chooses "
        "taggers that suit the data and the machine, and adds prompts if a model is named or served.",
        SYSTEMS,
    )
    """In Python, any callable may stand for that function."""
    intents: bool = same_as(Recipe, "intents", help="Also predict and score each text's intent.")
    time_budget: float | None = setting(
        None,
        "Try the candidates one at a time, cheapest first, and stop after this many minutes.",
        SYSTEMS,
        minimum=0.001,
        metavar="MINUTES",
        default_text="20 for --systems auto, and 40 with --unlabelled",
    )
    unlabelled: Path | None = setting(
        None,
        "Unlabelled texts for distillation. The best candidate labels them, and fast taggers that are "
        "trained on those labels become candidates too.",
        DATA,
    )
    silver: Path | None = setting(
        None,
        "Extra training sentences that a model labelled. Every trained system learns from them, and they "
        "are never scored.",
        DATA,
    )
    predictions: Mapping[str, Path] = setting(
        {},
        "Other tools' predictions for the scored split. Each file is evaluated as a candidate.",
        SYSTEMS,
        metavar="NAME=FILE",
        several="spaces",
    )
    """A data frame or a list of objects may replace a file. A study of only `predictions` or `systems` uses
    no server, unless it names a model or a prompt setting.
    """
    rules: str | Path | Rules | None = setting(
        None,
        "A file of word lists, regular expressions and synonyms. Rasa data's own rules are used by "
        "default, and `none` turns them off.",
        SYSTEMS,
        metavar="FILE",
    )
    baselines: Sequence[str] = setting(
        ("copy", "crf"),
        "Simple systems to score for comparison. The report recommends one if it is best.",
        SYSTEMS,
    )
    train_size: int | Literal["all"] | Sequence[int | Literal["all"]] = same_as(
        Recipe, "train_size", default="all"
    )
    """Several sizes give a learning curve, and each sample contains the smaller ones."""
    repeats: int = setting(
        1,
        "Repeat with this many seeds whatever is random: samples of train, random examples and sampled "
        "replies.",
        SCORING,
        minimum=1,
    )
    folds: int | None = setting(
        None, "Cross-validate with this many folds, for a corpus too small to split.", DATA, minimum=2
    )
    resend_rejected: bool = setting(
        False, "Send again the requests that the server refused in an earlier run.", MODELS
    )

    metric: Literal["micro", "macro", "sentence", "intent", "frame"] = setting(
        "micro",
        "The score to rank and compare by. `micro`: F1 over all spans. `macro`: the mean F1 of the "
        "labels. `sentence`: the mean F1 of the sentences. `intent`: intent accuracy. `frame`: how often "
        "the intent and all spans are right.",
        SCORING,
    )
    """The last two turn `intents` on."""
    match: Literal["pairs", "offsets", "partial"] = setting(
        "pairs",
        "What makes a predicted span correct, besides its label. `pairs`: the same value as a gold span, "
        "ignoring case. `offsets`: the same offsets, as in conlleval. `partial`: overlapping offsets.",
        SCORING,
    )
    resample: Literal["documents", "sentences"] = setting(
        "documents",
        "What the bootstrap resamples for confidence intervals: whole documents, if the data has any, or "
        "single sentences.",
        SCORING,
    )
    out: Path | None = setting(
        None,
        "The run folder, which stores the replies and the report. A stopped run resumes from it.",
        OUTPUT,
        metavar="DIR",
        default_text="runs/CORPUS",
    )
    against: Path | None = setting(
        None, "Check whether this run is worse than the earlier run in this folder.", SCORING, metavar="RUN"
    )
    """It may be the same folder as `out`. The result is in `Run.regression`."""
    tolerance: float = setting(
        0.5, "The drop in F1 or accuracy, in points, that --against allows.", SCORING, minimum=0, metavar="F1"
    )
