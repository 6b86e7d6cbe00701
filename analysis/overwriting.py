"""Checks that a page or an export overwrites only an earlier page or export, and no other file."""

from collections.abc import Sequence
from pathlib import Path

_STARTS = {
    ".md": b"### ",
    ".tex": rb"\begin{table",
    ".svg": b'<svg id="slotben',
    ".json": b'[{"data": {"text',
    ".xml": b"<View>\n  <Style>",
}


def check_page(path: Path) -> None:
    if not (start := _start(path)) or start.lower().startswith(b"<!doctype html"):
        return
    if path.resolve().suffix.lower() not in (".html", ".htm") or path.stat().st_nlink > 1:
        raise FileExistsError(f"{path} is not a web page, and would be lost. Write to another file.")


def check_export(folder: Path, names: Sequence[str], suffix: str) -> None:
    """Refuses to overwrite a file of the user's that has a table's name, such as `scores.csv`."""
    for path in (folder / f"{name}{suffix}" for name in names):
        if suffix in _STARTS:
            exported = _start(path).startswith(_STARTS[suffix])
        else:
            exported = (folder / f"all_cells{suffix}").exists()
        if _start(path) and not exported:
            raise FileExistsError(
                f"{path} is not from an earlier export, and would be lost. Use another folder."
            )


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(16)
