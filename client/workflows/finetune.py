"""`finetune`: expands grids of settings into models, trains each on its sentences, and scores it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any, Protocol

from ...analysis import Table
from ...analysis.tables import seeds_table
from ...grammars import FORMATS
from ...server import ServeError, ServerSettings
from ...server.checks import check_tunable
from ...server.models import read_config
from ...server.training.distributed import check_processes
from ...server.training.folder import TuningFolder
from ...server.training.settings import LoraTask, Pair, is_encoder
from ..config.recipe import Recipe
from ..config.study import Study
from ..config.tuning import CHAT_FORMAT, Tuning, Variant
from ..data.teachers import seen_by_teachers
from ..errors import InputError
from ..llm.hosting import as_our_errors
from ..llm.model import Model
from ..progress import counted, say
from ..retrieval.pool import Pool
from ..retrieval.split import EvaluationSplit
from ..systems.encoder.choice import default_encoder, encoder_defaults
from ..systems.encoder.system import checked_config
from ..systems.prompt.messages import label_wording
from ..systems.system import NO_INTENTS
from ..systems.training import (
    SEQ2SEQ_DEFAULTS,
    TrainingJob,
    TrainingSet,
    encoder_job,
    lora_defaults,
    lora_job,
    prompt_pairs,
    seq2seq_job,
)
from .candidates import BY_TEACHER, without_texts
from .evaluate import evaluate
from .silver import read_silver

RUN_NAME = "run"
_DEFAULT_ENCODER = "encoder"


@dataclass(frozen=True)
class Tuned:
    """The result of `finetune`."""

    models: Mapping[Path, Mapping[str, Any]]
    """Each tuned model's folder, with the record of its training."""
    scores: Table | None
    """The mean and standard deviation of the scores over seeds. None if nothing was scored."""
    run: Path | None
    """The run folder that holds the replies behind the scores."""
    complete: bool

    def to_dict(self) -> dict[str, Any]:
        return {
            "models": [{"folder": str(folder), **record} for folder, record in self.models.items()],
            "scores": self.scores.frame.to_dicts() if self.scores else [],
            "run": self.run and str(self.run),
            "complete": self.complete,
        }


class Method(Protocol):
    """What `finetune` needs for each kind of model."""

    def base(self, variant: Variant) -> str:
        """The model to start from."""

    def check(self, base: str) -> None:
        """Raises if the model cannot be tuned on this machine."""

    def plan(self, variant: Variant) -> tuple[dict[str, int], str]:
        """For a dry run: the size of the training data, as counts and in words."""

    def training_job(self, variant: Variant, base: str) -> TrainingJob: ...

    def scoring(self, study: Study, variant: Variant, path: Path) -> Study:
        """The study, with the tuned model as its candidate."""


@dataclass(frozen=True)
class Job:
    variant: Variant
    method: Method
    base: str
    folder: Path
    scored: bool


def finetune(tunings: Tuning | Sequence[Tuning], out: str | Path) -> Tuned:
    """Fine-tunes models, as `client finetune` does. If it is stopped, the same call resumes.

    A single model is written to `out`. If there are several, each gets a folder inside `out`.
    """
    jobs, run = plan_jobs(tunings, Path(out)), Path(out, RUN_NAME)
    models, cells, complete = {}, [], True
    with as_our_errors():
        for base, method in {job.base: job.method for job in jobs if not job.variant.grid.start_from}.items():
            method.check(base)
        for job in jobs:
            variant = job.variant
            record = _train(job)
            models[job.folder] = {name: value for name, value in record.items() if name != "texts"}
            if job.scored:
                study = replace(variant.grid.study(), data=[variant.corpus], out=run)
                scored = evaluate(job.method.scoring(study, variant, job.folder))
                cells.append((variant.setting, scored.report.cells))
                complete &= scored.complete
    return Tuned(models, seeds_table(cells) if cells else None, run if cells else None, complete)


def plan_jobs(tunings: Tuning | Sequence[Tuning], out: Path) -> list[Job]:
    """A job for each model. Bad settings are refused here, before anything is trained."""
    grids = [tunings] if isinstance(tunings, Tuning) else tunings
    variants = [variant for grid in grids for variant in grid.variants()]
    methods = {model: _method_for(model) for model in {grid.model for grid in grids}}
    several = len(variants) > 1
    jobs: list[Job] = []
    for variant in variants:
        folder = out / f"{variant.setting}-seed{variant.seed}" if several else out
        method, base = _method_and_base(variant, methods, jobs)
        job = Job(variant, method, base, folder, scored=several or bool(variant.grid.evaluate))
        if any(folder == earlier.folder for earlier in jobs):
            raise InputError(f"Two models would be written to {folder}. Give each grid a name of its own.")
        if Path(job.base).resolve() == folder.resolve():
            raise InputError(f"{folder} is the model to start from. Write the new one to another folder.")
        if job.scored:
            split = EvaluationSplit(variant.corpus, variant.grid.evaluate or "test")
            # This raises if no sentence could be scored.
            _ = without_texts(split, training_set(variant).teachers_saw, BY_TEACHER).sample
        jobs.append(job)
    return jobs


class EncoderMethod:
    """An encoder such as BERT, which learns to tag words."""

    def base(self, variant: Variant) -> str:
        grid = variant.grid
        _refuse_lora_settings(variant)
        if variant.style or variant.negatives != "all" or grid.wording or grid.question != Recipe.question:
            raise InputError(
                "--style, --negatives, --question and --wording are for T5 and BART, not encoders."
            )
        if grid.model != _DEFAULT_ENCODER:
            return grid.model
        train = variant.corpus.splits.get("train", ())
        return default_encoder(training_set(variant).sentences, grid.device, like=train)

    def check(self, base: str) -> None:
        checked_config(base)

    def plan(self, variant: Variant) -> tuple[dict[str, int], str]:
        data = training_set(variant)
        return data.counts, f"{data}, with {counted(len(data.labels), 'labels')}"

    def training_job(self, variant: Variant, base: str) -> TrainingJob:
        data = training_set(variant)
        training = variant.training(encoder_defaults(checked_config(base), data.segments))
        return encoder_job(base, data, training, variant.about)

    def scoring(self, study: Study, variant: Variant, path: Path) -> Study:
        """The recipe names the same sample of train, so that the baselines learn from the same sentences."""
        recipe = replace(variant.sample, system=f"encoder:{path}")
        return replace(study, formats=(), decoding=(), recipes=[recipe])


class Seq2SeqMethod:
    """T5 or BART, which learns to answer one question for each label."""

    def base(self, variant: Variant) -> str:
        _refuse_lora_settings(variant)
        if variant.grid.intents:
            raise InputError("T5 and BART cannot learn intents. Tune a chat model or an encoder.")
        return variant.grid.model

    def check(self, base: str) -> None:
        check_tunable(base)

    def plan(self, variant: Variant) -> tuple[dict[str, int], str]:
        return _pairs_plan(variant, "template")

    def training_job(self, variant: Variant, base: str) -> TrainingJob:
        data = training_set(variant)
        pairs = training_pairs(variant, data)
        about = {
            **variant.about,
            "question": variant.grid.question,
            "labels": label_wording(data.labels, variant.grid.wording),
            "negatives": variant.negatives,
        }
        return seq2seq_job(base, data, pairs, variant.training(SEQ2SEQ_DEFAULTS), about)

    def scoring(self, study: Study, variant: Variant, path: Path) -> Study:
        server = ServerSettings(flags=("--device", variant.grid.device))
        return replace(study, models=[Model(str(path), server=server)])


class LoraMethod:
    """A chat model, whose adapter learns to answer in one format, without instructions or examples."""

    def base(self, variant: Variant) -> str:
        grid = variant.grid
        if variant.style:
            raise InputError("--style is for T5 and BART, not chat models.")
        about_questions = variant.negatives != "all" or grid.wording or grid.question != Recipe.question
        if about_questions and not FORMATS[variant.format or CHAT_FORMAT].per_label:
            raise InputError(
                "For a chat model, --negatives, --question and --wording need --format template."
            )
        return grid.model

    def check(self, base: str) -> None:
        check_tunable(base)

    def plan(self, variant: Variant) -> tuple[dict[str, int], str]:
        return _pairs_plan(variant, variant.format or CHAT_FORMAT)

    def training_job(self, variant: Variant, base: str) -> TrainingJob:
        data, grid, format = training_set(variant), variant.grid, FORMATS[variant.format or CHAT_FORMAT]
        pairs = training_pairs(variant, data, format.name)
        training = variant.training(lora_defaults(read_config(base, None), len(pairs)))
        check_processes(grid.processes, grid.device, training.batch_size)
        own_names = {label: label for label in data.labels}
        about = {
            **variant.about,
            "reply_format": format.name,
            "format_file": format.file and format.file.name,
            "question": grid.question,
            "labels": label_wording(data.labels, grid.wording) if format.per_label else own_names,
            **({"intents": list(data.intents)} if data.intents else {}),
            "negatives": variant.negatives,
        }
        return lora_job(LoraTask(base, pairs, training, grid.rank), data, about)

    def scoring(self, study: Study, variant: Variant, path: Path) -> Study:
        device = variant.grid.device
        server = ServerSettings("local", flags=("--device", device)) if device in ("cpu", "mps") else None
        return replace(study, models=[Model(str(path), server=server or ServerSettings())])


def _refuse_lora_settings(variant: Variant) -> None:
    grid = variant.grid
    if variant.format or grid.rank != Tuning.rank or grid.processes > 1:
        raise InputError(
            f"--formats, --rank and --processes are for chat models, and {grid.model} is not one."
        )


def _pairs_plan(variant: Variant, format: str) -> tuple[dict[str, int], str]:
    data = training_set(variant)
    pairs = training_pairs(variant, data, format)
    summary = f"{counted(len(pairs), 'pairs')}, such as {pairs[0].source!r} -> {pairs[0].target!r}"
    return data.counts | {"pairs": len(pairs)}, summary


def training_set(variant: Variant) -> TrainingSet:
    """The variant's sample of train, and any silver sentences."""
    corpus, grid = variant.corpus, variant.grid
    pool = Pool(corpus.splits.get("train", ()))
    sample = pool.limited(variant.sample).sentences
    gold, silver = [each for each in sample if each.is_gold], [each for each in sample if not each.is_gold]
    if grid.silver:
        silver += read_silver(Path(grid.silver), corpus, sample, pool.labels, grid.reading.keep_labels)
    if not (labels := pool.labels or Pool(silver).labels):
        raise InputError(f"{corpus.name} has no training sentences with spans. Give --train.")
    intents = sorted({each.intent for each in (*gold, *silver) if each.intent and grid.intents})
    if grid.intents and not intents:
        raise InputError(NO_INTENTS)
    return TrainingSet(gold, labels, silver, corpus.split_over, seen_by_teachers(silver, corpus), intents)


def training_pairs(variant: Variant, data: TrainingSet, format: str = "template") -> list[Pair]:
    corpus, grid = variant.corpus, variant.grid
    # With several corpora, the wording may name the labels of another one.
    if len(grid.data) < 2 and (unknown := set(grid.wording) - set(data.labels)):
        raise InputError(f"The wording names {min(unknown)}, and {corpus.name} has no such label.")
    recipe = Recipe(format=format, shots=0, tuned=True, question=grid.question, wording=grid.wording)
    return prompt_pairs(
        data, replace(recipe, intents=grid.intents), corpus.task, variant.negatives, variant.seed
    )


def _method_and_base(
    variant: Variant, methods: Mapping[str, Method], earlier: Sequence[Job]
) -> tuple[Method, str]:
    if (source := variant.grid.start_from) is None:
        method = methods[variant.grid.model]
        return method, method.base(variant)
    alike = attrgetter("format", "style", "seed")
    found = [
        job for job in earlier if job.variant.grid.name == source and alike(job.variant) == alike(variant)
    ]
    if len(found) != 1:
        raise InputError(
            f"start_from needs one model from an earlier grid named {source!r}, with the same format, "
            f"the style {variant.style or 'left out'} and the seed {variant.seed}. There are {len(found)}."
        )
    return found[0].method, str(found[0].folder)


def _method_for(model: str) -> Method:
    """A model whose config cannot be read fails in `check`, which a dry run skips."""
    with suppress(ServeError):
        if model == _DEFAULT_ENCODER or is_encoder(config := read_config(model, None)):
            return EncoderMethod()
        if not config.get("is_encoder_decoder"):
            return LoraMethod()
    return Seq2SeqMethod()


def _train(job: Job) -> dict[str, Any]:
    """Returns the folder's record. A folder that is already tuned on the same inputs is left alone."""
    training_job, grid = job.method.training_job(job.variant, job.base), job.variant.grid
    folder = TuningFolder(job.folder, training_job.inputs)
    if record := folder.finished_record():
        say(f"{job.folder} is already tuned.")
        return record
    with folder.locked():
        return training_job.run(folder, grid.device, grid.checkpoint_seconds, grid.processes)
