"""Where an output goes: standard output, or a file that appears only once it is whole."""

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryFile

from ..errors import InputError, SlotbenchError
from ..runs.folder import replacing
from .outputs import writer_of
from .result import Extraction


@contextmanager
def writing(
    source: Path, out: Path | None, output: str, labels: Sequence[str]
) -> Iterator[Callable[[Extraction], None]]:
    kind, written = writer_of(output), False

    def add(found: Extraction) -> None:
        nonlocal written
        writer.add(found)
        written = True

    if out and out.resolve() == source.resolve():
        raise InputError(f"{out} is the input. Write to another file.")
    if out and out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file's name.")
    if kind.binary and not out and sys.stdout.isatty():
        raise InputError(f"The output {output} is not text. Give --out.")
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
    # A file without a name leaves nothing behind, however the process ends.
    with TemporaryFile(dir=out.parent) if out else nullcontext(sys.stdout.buffer) as sink:
        writer = kind(sink, out, labels)
        writer.start()
        try:
            yield add
        except SlotbenchError:
            if written and not out:  # a pipe's texts cannot be read again
                writer.finish()
            raise
        writer.finish()
        if out:
            sink.seek(0)
            with replacing(out) as draft, draft.open("wb") as file:
                shutil.copyfileobj(sink, file)
