"""Training and calibrating a CRF, and the cache of trained ones on disk."""

import errno
import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import IO

import numpy as np

from ....grammars.boundaries import Boundaries, token_offsets
from ....grammars.words import word_offsets
from ...blocking import stop_if_abandoned
from ...core import Sentence
from ...errors import InputError, RunInterrupted
from ...progress import counted, progress_bar
from ...rules import NO_RULES, Rules
from ..bio import Scores, boundaries_of, labels_of, span_marginals, spans_of, tags_of
from ..cache import cache_path, write_cached
from .features import features_of, gazetteer_of
from .model import UNIT, VERSION, Crf, Weights

# These three were tuned on dev splits.
_PASSES = 8
_GAZETTEER_FOLDS = 5
_MIN_WEIGHT = 0.01

_MIN_SENTENCES_FOR_A_BAR = 1000

# Calibration: the scales that turn passive-aggressive margins into log probabilities.
_SCALES = (5, 6, 7, 8.5, 10, 12, 14, 17, 20)
_BASE_SCALE = 10
# Neighbours may share a document, so sentences are taken, and held out, in runs.
_RUNS, _MAX_RUN = 60, 16
# A model of more sentences has wider margins. Tuned on dev splits.
_GROWTH_EXPONENT = 0.15
_MIN_PROBABILITY = 0.05


class TrainingFailed(RunInterrupted):
    def __init__(self, errors: IO[str], exit_code: int) -> None:
        """From the standard error and the exit code of the process that failed."""
        errors.seek(0)
        self.cause = errors.read().strip().rpartition("\n")[2] or f"exit code {exit_code}"
        if exit_code == errno.ENOSPC:
            self.cause = f"the temporary folder {gettempdir()} is full: free some space, or set TMPDIR"
        self.status = exit_code
        super().__init__(
            f"Training the CRF stopped ({self.cause}). To skip the CRF baseline, give --baselines copy."
        )


def train(sentences: Sequence[Sentence], rules: Rules = NO_RULES) -> Crf:
    shown = len(sentences) >= _MIN_SENTENCES_FOR_A_BAR
    title = f"Training crf on {counted(len(sentences), 'sentences')}"
    with progress_bar(title, 2 * _PASSES, "passes") if shown else nullcontext() as bar:
        fit = partial(
            _fit,
            boundaries=boundaries_of(sentences),
            rules=rules,
            on_pass=bar.advance if bar else stop_if_abandoned,
        )
        return fit(sentences, _calibrated_scale(sentences, fit))


def seconds_to_train(sentences: Sequence[Sentence]) -> float:
    """An estimate for a fast CPU. Each word costs its features, and a search over all pairs of tags."""
    stride = len(sentences) // 500 + 1
    words = stride * sum(len(word_offsets(sentence.text)) for sentence in sentences[::stride])
    return words * (85e-6 + 7e-9 * (2 * len(labels_of(sentences)) + 1) ** 2)


def cached(sentences: Sequence[Sentence], rules: Rules = NO_RULES) -> Crf | None:
    """The cached CRF for these sentences, or None. A damaged file counts as missing."""
    with suppress(OSError, InputError):
        return Crf.from_bytes(_cache_path(sentences, rules).read_bytes(), rules=rules)
    return None


def write_cache(sentences: Sequence[Sentence], model: Crf, rules: Rules = NO_RULES) -> None:
    with suppress(OSError):
        write_cached(_cache_path(sentences, rules), model.to_bytes())


def _cache_path(sentences: Sequence[Sentence], rules: Rules) -> Path:
    content = [(each.text, [(span.start, span.end, span.label) for span in each.spans]) for each in sentences]
    return cache_path([VERSION, content, rules.features_id], ".crf")


def _calibrated_scale(
    sentences: Sequence[Sentence], fit: Callable[[Sequence[Sentence], float], Crf]
) -> float:
    """Trains a CRF on part of the sentences, and finds the scale that best calibrates it on the rest."""
    minimum = _min_scale(len(sentences))
    edges = [len(sentences) * run // _RUNS for run in range(_RUNS + 1)]
    runs = [sentences[start:end][:_MAX_RUN] for start, end in pairwise(edges)]
    held_out = [sentence for run in runs[::4] for sentence in run if sentence.text.strip()]
    kept = [sentence for number, run in enumerate(runs) if number % 4 for sentence in run]
    if len(sentences) < _RUNS or not held_out:
        return minimum
    model = fit(kept, _BASE_SCALE)
    offsets = [token_offsets(sentence.text, model.boundaries) for sentence in held_out]
    scores = model.scores([sentence.text for sentence in held_out], offsets)
    lengths = list(map(len, offsets))
    gold = [
        set(spans_of(tags_of(sentence, words, model.labels), model.labels))
        for sentence, words in zip(held_out, offsets, strict=True)
    ]

    def brier_score(scale: float) -> float:
        ratio = scale / _BASE_SCALE
        found = span_marginals(
            scores * ratio, lengths, model.transitions * ratio, model.labels, _MIN_PROBABILITY
        )
        return sum(
            (marginals.get(span, 0) - (span in spans)) ** 2
            for marginals, spans in zip(found, gold, strict=True)
            for span in marginals.keys() | spans
            if span.label
        )

    return max(
        minimum, float(min(_SCALES, key=brier_score) * (len(kept) / len(sentences)) ** _GROWTH_EXPONENT)
    )


def _min_scale(sentences: int) -> float:
    """A few held-out sentences may favour a scale at which nothing is ever predicted. Tuned on dev splits."""
    return float(60 * max(10, sentences) ** -0.27)


def _fit(
    sentences: Sequence[Sentence],
    scale: float,
    boundaries: Boundaries,
    rules: Rules,
    on_pass: Callable[[], None],
) -> Crf:
    labels = labels_of(sentences)
    numbers: dict[str, int] = defaultdict(count().__next__)
    transitions, states = np.empty((2, 0, 3))
    if labels:
        transitions, states = _run_crfsuite(_lines(sentences, labels, boundaries, rules, numbers), on_pass)
    matrix = np.zeros((2 * len(labels) + 1,) * 2)
    matrix[*transitions[:, :2].T.astype(int)] = transitions[:, 2]
    states = states[abs(states[:, 2]) * scale >= _MIN_WEIGHT]
    features, tags, weights = states[states[:, 0].argsort(kind="stable")].T
    used, sizes = np.unique(features.astype(int), return_counts=True)
    names = list(numbers)
    return Crf(
        Weights(
            labels=labels,
            gazetteer=gazetteer_of(sentences, boundaries),
            transitions=(matrix * scale * UNIT).round().astype(int).tolist(),
            features=[names[number] for number in used],
            sizes=sizes.tolist(),
            tags=tags.astype(int).tolist(),
            weights=(weights * scale * UNIT).round().astype(int).tolist(),
            boundaries=sorted(boundaries),
        ),
        rules,
    )


def _lines(
    sentences: Sequence[Sentence],
    labels: Sequence[str],
    boundaries: Boundaries,
    rules: Rules,
    numbers: dict[str, int],
) -> Iterator[str]:
    """CRFsuite's input. Each fold's gazetteer comes from the other folds, or every value would be known."""
    for fold in range(_GAZETTEER_FOLDS):
        start, end = (len(sentences) * edge // _GAZETTEER_FOLDS for edge in (fold, fold + 1))
        gazetteer = gazetteer_of([*sentences[:start], *sentences[end:]], boundaries)
        for sentence in sentences[start:end]:
            stop_if_abandoned()
            if offsets := token_offsets(sentence.text, boundaries):
                features = features_of(sentence.text, offsets, gazetteer, boundaries, rules)
                words = zip(tags_of(sentence, offsets, labels), features, strict=True)
                cells = (" ".join(map(str, [tag, *map(numbers.__getitem__, row)])) for tag, row in words)
                yield ",".join(cells) + "\n"


def _run_crfsuite(lines: Iterable[str], on_pass: Callable[[], None]) -> list[Scores]:
    """Rows of (tag, next tag, weight), and rows of (feature, tag, weight)."""
    program = [sys.executable, "-P", str(Path(__file__).with_name("crfsuite.py"))]
    with TemporaryDirectory() as scratch, Path(scratch, "errors").open("w+") as errors:
        command = [*program, str(Path(scratch, "model")), str(_PASSES)]
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, text=True)
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.writelines(lines)
            while (line := process.stdout.readline()) == "\n":
                on_pass()
            if process.wait():
                raise TrainingFailed(errors, process.returncode)
        finally:
            process.kill()
            process.wait()
            process.stdout.close()
    return [np.array(table, float).reshape(-1, 3) for table in json.loads(line)]
