"""The files of one `extract` or `pick`: where the texts come from, and where results and replies go."""

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from ..data import ReadOptions
from ..data.files import open_input
from ..digest import short_id
from ..errors import InputError, SlotbenchError
from ..runs.overwriting import STDOUT, Kind, check_output, is_same, is_stream, writing_to
from .documents import Document
from .inputs import file_documents, files_in, folder_documents
from .outputs import writer_of
from .result import Extraction


@dataclass(frozen=True, kw_only=True)
class Files:
    source: Path
    layout: str | None
    reading: ReadOptions
    out: Path | None
    output: str
    cache_folder: Path | None
    other_inputs: Sequence[str | Path] = ()
    """The labelled data, and the other files that the command reads."""

    @property
    def is_pipe(self) -> bool:
        return str(self.source) == "-" or is_stream(self.source)

    @property
    def cache(self) -> Path | None:
        return self.cache_folder and self.cache_folder / f"{short_id(str(self.source.resolve()))}.sqlite"

    def documents(self, notes: list[str]) -> Iterator[Document]:
        """After the last document, `notes` says what was skipped."""
        if self.source.is_dir():
            yield from folder_documents(self.source, self.layout, self.reading, notes)
            return
        with open_input(self.source, self.reading.encoding) as file:
            yield from file_documents(file, self.layout, self.reading)
            notes[:] = file.notes()

    def check(self, path: Path, kind: Kind = "results") -> None:
        """Raises InputError if writing `path` would destroy an input, or anything else of value."""
        if not is_same(path, STDOUT):
            sources = files_in(self.source) if self.source.is_dir() else [self.source]
            check_output(path, [*sources, *self.other_inputs], kind)

    @contextmanager
    def writing(
        self, labels: Sequence[str], kind: Kind = "results"
    ) -> Iterator[Callable[[Extraction], None]]:
        """Yields a function that writes one result. A file appears only once it is complete."""
        writer_class, written = writer_of(self.output), False
        out = None if self.out is None or is_same(self.out, STDOUT) else self.out
        file = out if out and not is_stream(out) else None

        def add(found: Extraction) -> None:
            nonlocal written
            writer.add(found)
            written = True

        if not out and self.source.is_file() and is_same(self.source, STDOUT):
            raise InputError(f"Standard output goes to the input, {self.source}. Write to another file.")
        with ExitStack() as stack:
            if file:
                self.check(file, kind)
                file.resolve().parent.mkdir(parents=True, exist_ok=True)
                # A file without a name leaves nothing behind, however the process ends.
                sink: IO[bytes] = stack.enter_context(TemporaryFile(dir=file.resolve().parent))
            else:
                sink = stack.enter_context(out.open("wb")) if out else sys.stdout.buffer
            if writer_class.binary and sink.isatty():
                raise InputError(
                    f"The output {self.output} is binary, and cannot go to a terminal. Give --out."
                )
            writer = writer_class(sink, file, labels)
            writer.start()
            try:
                yield add
            except SlotbenchError:
                if written and not file:  # a pipe's texts cannot be read again
                    writer.finish()
                raise
            writer.finish()
            if file:
                sink.seek(0)
                with writing_to(file, kind) as draft, draft.open("wb") as target:
                    shutil.copyfileobj(sink, target)
