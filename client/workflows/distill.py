"""From no labels to a cheap extractor: a teacher labels texts, and fast students learn from it.

No sentence has a person's labels here, so nothing is scored. With gold sentences, see search.py.
"""

import asyncio
import math
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from ...analysis import score_mentions
from ..blocking import in_background, run_blocking
from ..config.functions import PREFIX
from ..config.recipe import Recipe
from ..config.study import AUTO, Study
from ..core import Corpus, Sentence
from ..errors import InputError, RunInterrupted
from ..extraction.documents import Document
from ..extraction.extractor import Extractor
from ..extraction.result import Extraction
from ..llm.model import ClientLimits
from ..progress import say
from ..runs.silver import STUDENT_NAME, silver_path, write_silver
from . import auto
from .score import mentions_of
from .silver import complete_answers, unlabelled_texts

_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.2, 500
_MIN_TEXTS = 5


@dataclass(frozen=True)
class Student:
    system: str
    agreement: float
    """Micro F1 against the teacher's labels, on texts that the student did not learn from."""
    agreement_ci: tuple[float, float]
    sentences_per_second: float
    file: Path
    """The exported extractor."""


@dataclass(frozen=True)
class Distilled:
    """The result of `distill`."""

    folder: Path
    """The output folder. `Extractor.from_run(folder)` loads the first student."""
    teacher: str
    texts: int
    """How many texts the students learned from."""
    held_out: int
    """How many other texts were used to measure agreement with the teacher."""
    students: Sequence[Student]
    """The students, in order of their agreement with the teacher."""
    notes: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        students = [asdict(each) | {"file": str(each.file)} for each in self.students]
        return asdict(self) | {"folder": str(self.folder), "students": students}

    @property
    def lines(self) -> list[str]:
        """What the terminal prints."""
        best = self.students[0]
        agreements = (
            f"  {each.system}: {each.agreement:.1f} "
            f"({each.agreement_ci[0]:.1f} to {each.agreement_ci[1]:.1f}), "
            f"at {each.sentences_per_second:,.0f} sentences a second"
            for each in self.students
        )
        return [
            f"Agreement with the teacher, {self.teacher}, as micro F1 on {self.held_out:,} held-out texts:",
            *agreements,
            f"To use {best.system}: client extract FILE --recipe {shlex.quote(str(best.file))}",
            *self.notes,
        ]


def lacks_gold(study: Study, corpora: Sequence[Corpus] = ()) -> bool:
    """Whether the study has unlabelled texts, and no sentence that a person labelled."""
    if not study.unlabelled:
        return False
    if not (study.data or any(each is not None for each in (study.train, study.dev, study.test))):
        return True
    splits = (split for corpus in corpora or study.corpora() for split in corpus.splits.values())
    return not any(each.is_gold for split in splits for each in split)


def check_has_gold(study: Study, corpora: Sequence[Corpus]) -> None:
    if lacks_gold(study, corpora):
        raise InputError(
            "No sentence has a person's labels, so nothing can be scored. To train a tagger without "
            "labels, call `distill`."
        )


def distill(study: Study) -> Distilled:
    """Trains fast taggers, the students, without any labelled data. The same call resumes.

    The study's model is the teacher. It labels the texts of `unlabelled`, given `descriptions` and
    `guidelines`, and the students learn from those labels.
    """
    if not lacks_gold(study):
        raise InputError("`distill` takes `unlabelled` alone. With labelled data, use `select`.")
    return run_blocking(_distill(auto.with_default_systems(study, selecting=True)))


def teacher_and_texts(study: Study) -> tuple[Extractor, list[Document], list[str]]:
    """The teacher, the texts for it to label, and the students.

    The texts are as many as the students can learn from in half of the time budget.
    """
    if study.silver or study.against:
        raise InputError("--silver and --against need sentences that a person labelled, to score on.")
    teacher, texts = _teacher(study), unlabelled_texts(study)
    sentences = [Sentence(each.text) for each in texts]
    systems = auto.student_systems(study, sentences)
    count = auto.affordable_texts(systems, sentences, math.inf, auto.budget_seconds(study) / 2)
    if count < _MIN_TEXTS:
        raise InputError(
            f"{study.unlabelled} has {count} distinct texts. A student needs at least {_MIN_TEXTS}."
        )
    return teacher, texts[:count], systems


async def _distill(study: Study) -> Distilled:
    assert study.unlabelled
    seconds, clock = auto.budget_seconds(study), asyncio.get_running_loop().time
    deadline, folder = clock() + seconds, Path(study.out or Path("runs", Path(study.unlabelled).stem))
    teacher, texts, systems = teacher_and_texts(study)
    name = teacher.model.name or "the served model" if teacher.recipe.asks_a_model else teacher.recipe.system
    say(f"Plan: {name} labels {len(texts):,} texts as training data for {' and '.join(systems)}.")
    found = await _label(teacher, texts, folder, seconds / 2)
    notes = [
        f"The teacher labelled only {len(found):,} of {len(texts):,} texts in its half of the time budget."
    ]
    notes *= len(found) < len(texts)
    write_silver(silver_path(folder, "teacher"), silver := complete_answers(found))
    size = max(1, min(_MAX_HELD_OUT, round(_HELD_OUT_SHARE * len(silver))))
    held_out, training = silver[:size], silver[size:]
    students: list[Student] = []
    for system in systems:
        left = deadline - clock() if students else math.inf
        try:
            async with asyncio.timeout(left if left < math.inf else None):
                extractor = Extractor(
                    recipe=Recipe(system=system, intents=teacher.recipe.intents), examples=training
                )
                student = await _measure(extractor, held_out, folder, study.seed)
        except TimeoutError:
            notes.append(f"{system} did not fit in the time budget. Repeat the command to continue.")
            continue
        if all(student.agreement > other.agreement for other in students):
            await in_background(lambda: extractor.save(folder / STUDENT_NAME))  # noqa: B023
        students.append(student)
    texts_file = shlex.quote(str(study.unlabelled))
    teacher_flags = "the same model and --labels" if teacher.recipe.asks_a_model else "the same --systems"
    notes.append(
        "No sentence has a person's labels, so there is no score: a student may copy its teacher's errors. "
        f"Make a test set with `client pick {texts_file} --count 0 --random 100 --out test.jsonl`, and label "
        "it. To score the teacher and its students, run "
        f"`client evaluate --test test.jsonl --unlabelled {texts_file}` with {teacher_flags}."
    )
    students.sort(key=lambda each: -each.agreement)
    return Distilled(folder, name, len(training), len(held_out), students, notes)


def _teacher(study: Study) -> Extractor:
    trained = [each for each in study.all_recipes() if each.system.startswith(("encoder:", PREFIX))]
    if trained and not study.names_a_model:
        return Extractor(recipe=trained[0])
    recipes = (
        auto.without_auto(replace(study, systems=[AUTO]), []).all_recipes() if auto.has_model(study) else []
    )
    if not (prompts := [each for each in recipes if each.asks_a_model]) or len(study.all_models()) > 1:
        raise InputError(
            "Without labelled data, --unlabelled needs one teacher: --model or --url, with --labels, "
            "or --systems with a trained encoder:MODEL or your own FILE.py:FUNCTION."
        )
    limits = {each.name: getattr(study, each.name) for each in fields(ClientLimits)}
    return Extractor(recipe=prompts[0], model=study.all_models()[0], **limits)


async def _label(teacher: Extractor, texts: list[Document], folder: Path, seconds: float) -> list[Extraction]:
    """The first texts, as many as the time allows. Replies are kept in the folder."""
    found: list[Extraction] = []
    async with teacher:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds if seconds < math.inf else None):
                await teacher.stream(texts, found.append, cache=folder / "teacher.sqlite", total=len(texts))
    if failed := sum(each.transient for each in found):
        raise RunInterrupted(f"{failed:,} texts got no labels. The same command tries them again.")
    if len(found) < _MIN_TEXTS:
        raise RunInterrupted("The time budget ran out while the teacher labelled. The same command resumes.")
    return found


async def _measure(student: Extractor, held_out: Sequence[Sentence], folder: Path, seed: int) -> Student:
    texts, system = [each.text for each in held_out], student.recipe.system
    async with student:
        await student.extract_async(texts[:1])  # trains it
        began = time.perf_counter()
        found = await student.extract_async(texts)
        speed = len(texts) / (time.perf_counter() - began)
    file = folder / f"student-{system.partition(':')[0]}.json"
    await in_background(lambda: student.save(file))
    agreement = score_mentions(list(map(mentions_of, held_out)), list(map(mentions_of, found)), seed=seed)
    low, high = agreement.micro_ci
    return Student(system, agreement.micro_f1, (low, high), speed, file)
