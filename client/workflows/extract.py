"""Labelling a file into a file or standard output."""

import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from ..blocking import run_blocking
from ..corpora import ReadOptions
from ..corpora.files import open_input
from ..digest import short_id
from ..errors import InputError, RunInterrupted
from ..extraction.extractor import AllRefused, Extractor
from ..extraction.inputs import Document, read_documents
from ..extraction.outputs import OUTPUTS
from ..extraction.result import Extraction
from ..progress import say
from ..runs.folder import replacing


def extract_file(
    extractor: Extractor,
    source: Path,
    *,
    layout: str | None,
    reading: ReadOptions,
    out: Path | None,
    output: str,
    cache_folder: Path | None,
) -> None:
    def documents() -> Iterator[Document]:
        with open_input(source, reading.encoding) as file:
            yield from read_documents(file, layout, reading)
            notes[:] = file.notes()

    def write(found: Extraction) -> None:
        # A field that is only passed on may hold half of a surrogate pair, which JSON can escape.
        sink.write(OUTPUTS[output].write(found).encode(errors="backslashreplace"))
        sink.flush()
        counts.update(texts=1, spans=len(found.spans), unplaced=len(found.unplaced))
        counts.update(truncated=found.truncated, errors=bool(found.error), transient=found.transient)

    if out and out.resolve() == source.resolve():
        raise InputError(f"{out} is the input. Write to another file.")
    notes: list[str] = []
    counts: Counter[str] = Counter()
    texts = None
    # A file is read twice, so that a fault in it is found before any request is paid for. A pipe cannot be.
    if str(source) != "-" and not (source.is_fifo() or source.is_char_device()):
        blank = Counter(not each.text.strip() for each in documents())
        texts = blank.total()
        if not blank[False]:
            raise InputError(f"{source}: there is no text in it.")
    cache = cache_folder and cache_folder / f"{short_id(str(source.resolve()))}.sqlite"
    problem = None
    # A file without a name leaves nothing behind, however the process ends.
    with _unnamed_file(out.parent) if out else nullcontext(sys.stdout.buffer) as sink:
        sink.write(OUTPUTS[output].opening.encode())
        try:
            run_blocking(extractor.stream(documents(), write, cache=cache, total=texts))
        except AllRefused as error:
            problem = str(error)
        if out:
            sink.seek(0)
            with replacing(out) as draft, draft.open("wb") as file:
                shutil.copyfileobj(sink, file)
    say("\n".join([*notes, *_summary(counts)]))
    if problem or counts["transient"]:
        raise RunInterrupted(
            problem
            or f"{counts['transient']:,} texts failed. The same command resumes, and tries them again."
        )


def _unnamed_file(folder: Path) -> IO[bytes]:
    folder.mkdir(parents=True, exist_ok=True)
    return TemporaryFile(dir=folder)


def _summary(counts: Counter[str]) -> Iterator[str]:
    yield f"Texts: {counts['texts']:,}. Spans: {counts['spans']:,}."
    if counts["unplaced"]:
        yield f"{counts['unplaced']:,} values are not in the text or have an unknown label: see `unplaced`."
    if counts["truncated"]:
        yield f"{counts['truncated']:,} texts had a reply cut at the token limit: see `truncated`."
    if counts["errors"]:
        yield f"All or part of {counts['errors']:,} texts got no answer: see `error`."
