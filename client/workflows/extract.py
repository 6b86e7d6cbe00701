"""Labelling a file into a file or standard output."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ..blocking import run_blocking
from ..errors import InputError, RunInterrupted
from ..extraction.documents import Document
from ..extraction.extractor import Extractor
from ..extraction.files import Files
from ..extraction.result import Extraction
from ..extraction.session import AllFailed
from ..progress import counted, say


@dataclass(frozen=True)
class _Rereadable:
    """The input's documents, read again for each pass of `--batch`."""

    files: Files
    notes: list[str]

    def __iter__(self) -> Iterator[Document]:
        return self.files.documents(self.notes)


def extract_file(extractor: Extractor, files: Files) -> None:
    def add(found: Extraction) -> None:
        write(found)
        counts.update(texts=1, spans=len(found.spans), unplaced=len(found.unplaced))
        counts.update(truncated=found.truncated, errors=bool(found.error), transient=found.transient)

    if extractor.uses_batches and not files.cache:
        raise InputError(
            "--batch cannot go with --no-cache, since batches deliver their replies to the cache."
        )
    if extractor.uses_batches and files.is_pipe:
        raise InputError(
            "--batch reads its input more than once, so it needs a file. Save the stream as one."
        )
    notes: list[str] = []
    counts: Counter[str] = Counter()
    texts = problem = None
    # A file is read twice, so that a fault in it is found before any request is paid for. A pipe cannot be.
    if not files.is_pipe:
        blank = Counter(not each.text.strip() for each in files.documents(notes))
        texts = blank.total()
        if not blank[False]:
            raise InputError(f"{files.source}: there is no text in it.")
    with files.writing(extractor.labels) as write, extractor:
        try:
            run_blocking(extractor.stream(_Rereadable(files, notes), add, cache=files.cache, total=texts))
        except AllFailed as error:
            problem = str(error)
    say("\n".join([*notes, *_summary(counts)]))
    if problem or counts["transient"]:
        raise RunInterrupted(
            problem
            or f"{counted(counts['transient'], 'texts')} failed. The same command resumes, and tries again."
        )


def _summary(counts: Counter[str]) -> Iterator[str]:
    yield f"Texts: {counts['texts']:,}. Spans: {counts['spans']:,}."
    if number := counts["unplaced"]:
        yield (
            f"{counted(number, 'values')} had an unknown label or could not be found in the text: see "
            "`unplaced`."
        )
    if number := counts["truncated"]:
        yield f"{counted(number, 'texts')} had a reply cut at the token limit: see `truncated`."
    if number := counts["errors"]:
        advice = " --resend-rejected asks again." * (counts["transient"] < number < counts["texts"])
        yield f"All or part of {counted(number, 'texts')} got no answer: see `error`.{advice}"
