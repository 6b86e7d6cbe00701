"""Labelling a file into a file or standard output."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from ..blocking import run_blocking
from ..corpora import ReadOptions
from ..corpora.files import open_input
from ..corpora.segments import segments_of
from ..digest import short_id
from ..errors import InputError
from ..extraction.extractor import Extractor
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
        counts.update(truncated=found.truncated, refused=bool(found.error))

    if out and out.resolve() == source.resolve():
        raise InputError(f"{out} is the input. Write to another file.")
    notes: list[str] = []
    counts: Counter[str] = Counter()
    sentences = None
    # A file is read twice, so that a fault in it is found before any request is paid for. A pipe cannot be.
    if str(source) != "-" and not (source.is_fifo() or source.is_char_device()):
        sentences = sum(len(list(segments_of(each.text, extractor.split_over))) for each in documents())
        if not sentences:
            raise InputError(f"{source}: there is no text in it.")
    cache = cache_folder and cache_folder / f"{short_id(str(source.resolve()))}.sqlite"
    with ExitStack() as stack:
        sink = (
            stack.enter_context(stack.enter_context(replacing(out)).open("wb")) if out else sys.stdout.buffer
        )
        sink.write(OUTPUTS[output].opening.encode())
        run_blocking(extractor.stream(documents(), write, cache=cache, total=sentences))
    say("\n".join([*notes, *_summary(counts)]))


def _summary(counts: Counter[str]) -> Iterator[str]:
    yield f"Texts: {counts['texts']:,}. Spans: {counts['spans']:,}."
    if counts["unplaced"]:
        yield f"{counts['unplaced']:,} values are not in the text or have an unknown label: see `unplaced`."
    if counts["truncated"]:
        yield f"{counts['truncated']:,} texts had a reply cut at the token limit: see `truncated`."
    if counts["refused"]:
        yield f"The server refused all or part of {counts['refused']:,} texts: see `error`."
