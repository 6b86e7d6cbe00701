"""Model-labelled training data: from the file of `--silver`, or from a teacher that labels `--unlabelled`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..config.study import Study
from ..core import Corpus, Sentence
from ..data import ReadOptions
from ..data.load import read_predictions
from ..data.records import training_record
from ..data.windows import training_windows
from ..digest import short_id, text_id
from ..errors import InputError
from ..extraction.documents import Document
from ..extraction.files import Files
from ..extraction.result import Extraction
from ..progress import say
from ..retrieval.pool import Pool
from ..retrieval.split import EvaluationSplit, sentences_of
from ..runs.silver import silver_path, write_silver
from ..systems.system import SystemSpec
from ..systems.training import TrainingSet
from .pick import shuffled_sample

MAX_UNLABELLED = 10_000


@dataclass(frozen=True, eq=False)
class Silver:
    """What a system learns from, besides its sample of the gold sentences."""

    source: str
    """The id of the file, or of the teacher and its texts. It is the same on every split."""
    file: str
    """The id under which the run folder holds `sentences`."""
    sentences: Sequence[Sentence]
    origin: str
    """Such as `from silver.jsonl`."""
    by_pool: Mapping[Pool, Sequence[Sentence]] = field(default_factory=dict)
    """Each fold has a teacher of its own, which has not seen the sentences that the fold scores."""

    def added_to(self, spec: SystemSpec) -> SystemSpec:
        gold = spec.pool.limited(spec.recipe).sentences
        pool = Pool([*gold, *self.by_pool.get(spec.pool, self.sentences)])
        return replace(spec, pool=pool, recipe=replace(spec.recipe, per_label=None, train_size=None))


def silver_from_file(study: Study, split: EvaluationSplit, folder: Path) -> Silver | None:
    """The sentences of `--silver`. A copy goes into the run folder, for `extract --run`."""
    if not study.silver:
        return None
    path, keep_labels = Path(study.silver), study.reading.keep_labels
    sentences = read_silver(path, split.corpus, split.sentences, split.pool.labels, keep_labels)
    id = short_id(list(map(training_record, sentences)))
    write_silver(silver_path(folder, id), sentences)
    return Silver(short_id(path.name), id, sentences, f"from {path.name}")


def read_silver(
    path: Path, corpus: Corpus, gold: Sequence[Sentence], labels: Sequence[str], keep_labels: tuple[str, ...]
) -> list[Sentence]:
    """The file's sentences, without any text of dev, test or `gold`, even inside a longer text."""
    # The options for reading the gold files do not apply to this one.
    entries, _ = read_predictions(path, "train", ReadOptions(keep_labels=keep_labels))
    excluded = _held_out_ids(corpus, gold)
    usable = [
        entry
        for entry in entries
        if not (entry.error or entry.truncated or entry.partial or entry.sentence.labelled_by == "nobody")
    ]
    new = [entry for entry in usable if text_id(entry.sentence.text) not in excluded]
    for entry in new if labels else ():
        if unknown := {span.label for span in entry.sentence.spans}.difference(labels):
            raise InputError(
                f"{entry.place}: the training data has no label {min(unknown)}. "
                "--keep-labels names those to train on."
            )
    if not (silver := _in_parts((entry.sentence for entry in new), corpus, excluded)):
        raise InputError(
            f"{path} adds nothing: its texts have errors, or are in dev, test or the gold sample."
        )
    if len(new) < len(entries):
        say(
            f"{path}: left out {len(usable) - len(new):,} texts that are in dev, test or the gold sample, "
            f"and {len(entries) - len(usable):,} that are unlabelled, truncated or have an error."
        )
    return silver


def unlabelled_texts(study: Study, split: EvaluationSplit | None = None) -> list[Document]:
    """Distinct texts in a seeded order, so that any prefix is a fair sample. None is scored or labelled."""
    assert study.unlabelled
    known: list[Sentence] = []
    if split:
        # A text of train that is outside the sample of `per_label` or `train_size` counts as unlabelled.
        sample = min((split.pool.limited(each).sentences for each in study.all_recipes()), key=len)
        known = [*sample, *split.sentences, *sentences_of(split.corpus, "dev+test")]
    # As for `--silver`, the options for reading the gold files do not apply.
    files = Files(
        source=Path(study.unlabelled),
        layout=None,
        reading=ReadOptions(),
        out=None,
        output="jsonl",
        cache_folder=None,
    )
    labelled = (each.text for each in known if each.is_gold)
    if not (texts := shuffled_sample(files.documents([]), MAX_UNLABELLED, labelled, study.seed)):
        raise InputError(f"{study.unlabelled} has no text{' that is not labelled already' * bool(known)}.")
    return [Document(each.text) for each in texts]


def from_teacher(found: Sequence[Extraction], corpus: Corpus, scored: Sequence[Sentence]) -> list[Sentence]:
    """The teacher's complete answers, as training sentences."""
    return _in_parts(complete_answers(found), corpus, _held_out_ids(corpus, scored))


def complete_answers(found: Sequence[Extraction]) -> list[Sentence]:
    complete = [each.with_text(each.text, each.spans) for each in found if not (each.error or each.truncated)]
    if not any(each.spans or each.intent for each in complete):
        raise InputError(
            f"The teacher found no span in {len(found):,} texts, so no student can learn. Check --labels, "
            "or try a stronger teacher."
        )
    return complete


def _held_out_ids(corpus: Corpus, gold: Sequence[Sentence]) -> set[str]:
    held_out = [*gold, *sentences_of(corpus, "dev+test")]
    return TrainingSet([each for each in held_out if each.is_gold], (), split_over=corpus.split_over).text_ids


def _in_parts(sentences: Iterable[Sentence], corpus: Corpus, excluded: set[str]) -> list[Sentence]:
    """Marks the sentences as model-labelled, and cuts long texts into windows, as at inference."""
    marked = (replace(each, labelled_by="model") for each in sentences)
    parts = (part for each in marked for part in training_windows(each, corpus.split_over))
    return [part for part in dict.fromkeys(parts) if text_id(part.text) not in excluded]
