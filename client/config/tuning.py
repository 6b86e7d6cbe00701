"""What to tune: a grid of settings. Its fields are the flags of `client finetune`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal

from ...server.training.settings import Style, Training
from ..core import Corpus
from ..errors import InputError
from ..settings import DATA, SCORING, TRAINING, same_as, setting
from .formats import format_names
from .recipe import Recipe, check_question
from .study import Study
from .study_settings import DataSettings

CHAT_FORMAT = "value-first"


@dataclass(frozen=True, kw_only=True)
class Tuning(DataSettings):
    """The settings of `finetune`. Its fields are the flags of `client finetune`.

    They form a grid: one model is tuned for each combination of corpus, training size, format, style, ratio
    of negatives and seed.
    """

    silver: Path | None = setting(
        None,
        "Extra training sentences that a model labelled, such as the output of `client extract`. They are "
        "never scored.",
        DATA,
    )

    model: str = setting(
        "google-t5/t5-base",
        "The model to start from: a chat model, T5, BART, an encoder such as BERT, or the folder of a "
        "tuned model. `encoder` picks an encoder that suits the text and this machine.",
        TRAINING,
    )
    name: str | None = None
    """The name of this grid of settings, for its models' folders and for `start_from`."""
    start_from: str | None = None
    """The name of an earlier grid. Its model with the same format, style and seed replaces `model`."""

    per_label: Sequence[int] = same_as(Recipe, "per_label", default=(), default_text="all of train")
    train_size: Sequence[int] = same_as(Recipe, "train_size", default=(), default_text="all of train")
    formats: Sequence[str | Path] = setting(
        (),
        "The format in which a chat model learns to answer. Each format gets its own adapter.",
        TRAINING,
        flag="--format --formats",
        metavar="NAME|FILE.py",
        default_text=CHAT_FORMAT,
    )
    styles: Sequence[Style] = setting(
        (),
        "How T5 or BART gives its answer. `plain`: after the question. `sentinel`: in place of a sentinel "
        "token, as in T5's pretraining.",
        TRAINING,
        flag="--style",
        default_text="sentinel for T5, otherwise plain",
    )
    negatives: Sequence[str] = setting(
        ("all",),
        "Template-based training asks one question for each label. This is the ratio of questions without "
        "an answer to those with one, such as 2:1. `all` keeps every question.",
        TRAINING,
        metavar="RATIO",
    )
    seeds: Sequence[int] = setting(
        (0,),
        "Train one model with each of these seeds.",
        TRAINING,
        minimum=0,
        maximum=2**31 - 1,
        flag="--seed --seeds",
    )
    question: str = same_as(Recipe, "question", default=Recipe.question)
    wording: Mapping[str, str] = same_as(Recipe, "wording")

    epochs: int | None = setting(
        None,
        "The number of passes over the training data.",
        TRAINING,
        minimum=1,
        default_text="10, or 30 for an encoder; fewer for more data",
    )
    batch_size: int | None = setting(
        None,
        "The number of examples in each training step.",
        TRAINING,
        minimum=1,
        default_text="8, up to 32 for an encoder",
    )
    learning_rate: float | None = setting(
        None,
        "The peak learning rate.",
        TRAINING,
        minimum=1e-9,
        metavar="RATE",
        default_text="0.0003 for T5, and otherwise by the model's size",
    )
    intents: bool = setting(
        False, "Also learn each text's intent. This needs a chat model or an encoder.", TRAINING
    )
    rank: int = setting(32, "The rank of a chat model's LoRA adapter.", TRAINING, minimum=1, maximum=1024)
    processes: int = setting(
        1, "Train a chat model in this many processes, one on each GPU.", TRAINING, minimum=1, maximum=64
    )
    device: Literal["auto", "cpu", "mps", "cuda"] = setting("auto", "The device to train on.", TRAINING)
    checkpoint_seconds: float = setting(
        300,
        "The time between checkpoints, from which stopped training resumes.",
        TRAINING,
        minimum=0,
        metavar="SECONDS",
    )

    evaluate: Literal["dev", "test"] | None = setting(
        None, "Score each model on this split.", SCORING, default_text="test, if there are several models"
    )
    decoding: Sequence[str] = setting(
        ("grounded",), "The decodings to score with: free, grammar, grounded or guided.", SCORING
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "negatives", tuple(dict.fromkeys(map(_ratio, self.negatives))))
        if not (self.seeds and self.negatives):
            raise InputError("seeds and negatives each need a value.")
        check_question(self.question)
        object.__setattr__(self, "formats", tuple(dict.fromkeys(format_names(self.formats))))
        self.study()

    def study(self) -> Study:
        """The study that reads the corpora and scores the models.

        Its seed is fixed, so that models of all seeds share the same splits.
        """
        return Study(
            data=self.data,
            train=self.train,
            dev=self.dev,
            test=self.test,
            reading=self.reading,
            split=self.evaluate or "test",
            limit=self.limit,
            formats=self.formats or [CHAT_FORMAT],
            decoding=self.decoding,
            intents=self.intents,
        )

    def variants(self) -> "Iterator[Variant]":
        sizes: Sequence[int | None] = self.per_label or [None]
        styles: Sequence[Style | None] = self.styles or [None]
        counts: Sequence[int | None] = self.train_size or [None]
        formats: Sequence[str | None] = [str(each) for each in self.formats] or [None]
        only_silver = self.silver and not (self.data or self.train or self.dev or self.test)
        corpora = [Corpus(Path(str(self.silver)).stem, {})] if only_silver else self.study().corpora()
        for choice in product(corpora, sizes, styles, self.negatives, self.seeds, counts, formats):
            yield Variant(self, *choice)


@dataclass(frozen=True, eq=False)
class Variant:
    """One model of a grid."""

    grid: Tuning
    corpus: Corpus
    per_label: int | None
    style: Style | None
    negatives: str
    seed: int
    train_size: int | None
    format: str | None

    @property
    def sample(self) -> Recipe:
        """A recipe that selects the same sample of train."""
        return Recipe(per_label=self.per_label, train_size=self.train_size, retrieval_seed=self.seed).training

    @property
    def about(self) -> dict[str, object]:
        """A description of its training data, for the tuned folder's record."""
        size = {"train_size": self.train_size} if self.train_size else {}
        return {"data": self.corpus.name, "per_label": self.per_label, **size}

    @property
    def setting(self) -> str:
        """A name for its settings, without the seed."""
        sizes = [f"{letter}{n}" for letter, n in (("n", self.train_size), ("m", self.per_label)) if n]
        ratio = None if self.negatives == "all" else f"negatives{self.negatives.partition(':')[0]}"
        words = filter(
            None, [self.grid.name, self.corpus.name, *(sizes or ["whole"]), self.format, self.style, ratio]
        )
        return re.sub(r"[^\w-]+", "-", "-".join(words))

    def training(self, usual: Training) -> Training:
        """The defaults for this kind of model, overridden by the grid's settings."""
        return Training(
            style=self.style,
            seed=self.seed,
            epochs=self.grid.epochs or usual.epochs,
            batch_size=self.grid.batch_size or usual.batch_size,
            learning_rate=self.grid.learning_rate or usual.learning_rate,
        )


def _ratio(negatives: object) -> str:
    if not (found := re.fullmatch(r"all|(\d{1,6})(?::1)?", str(negatives))):
        raise InputError(f"negatives must be all, or a ratio such as 2:1, not {negatives!r}.")
    return f"{int(found[1])}:1" if found[1] else "all"
