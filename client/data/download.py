"""Finding a named corpus's files, and downloading those that are missing."""

import csv
import hashlib
import logging
import os
import shutil
import tarfile
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    url: str
    checksum: str
    """`sha256:HEX` or `git-blob:HEX`, of what the URL serves."""
    member: str | None = None
    """The file's name inside the archive that the URL serves."""


@cache
def origins() -> dict[str, list[Origin]]:
    """Where each file is published, in order of preference, by its path under the data folder."""
    found = defaultdict(list)
    with Path(__file__).with_name("sources.tsv").open(encoding="utf-8", newline="") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            found[row["file"]].append(Origin(row["url"], row["checksum"], row["member"]))
    return dict(found)


def data_folders() -> list[Path]:
    """SLOTBENCH_DATA, if set, and then the user's own folder."""
    from platformdirs import user_data_path

    chosen = os.environ.get("SLOTBENCH_DATA")
    return [*([Path(chosen).expanduser()] if chosen else []), user_data_path("slotbench") / "corpora"]


def find_file(name: str) -> Path | None:
    return next((folder / name for folder in data_folders() if (folder / name).exists()), None)


def is_altered(name: str, path: Path) -> bool:
    """Whether a file differs from the published one. A file from an archive cannot be checked."""
    pinned = origins().get(name, [])
    return bool(pinned) and not any(origin.member or _matches(path, origin.checksum) for origin in pinned)


def download(name: str) -> Path:
    """Fetch and check a file, which appears whole or not at all."""
    folder = next((folder for folder in data_folders() if _is_writable(folder / name)), None)
    if folder is None:
        raise InputError(
            f"{name} is missing and no data folder is writable: set SLOTBENCH_DATA to one that is"
        )
    target = folder / name
    failures = []
    for origin in origins()[name]:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".download-") as scratch:
                _fetch(origin, Path(scratch)).replace(target)
        except (OSError, ValueError, KeyError, tarfile.TarError) as error:  # requests raises OSErrors
            failures.append(f"{origin.url} ({_cause(error)})")
        else:
            return target
    raise InputError(f"could not download {' or '.join(failures)}. Try again, or put a copy at {target}")


def _fetch(origin: Origin, scratch: Path) -> Path:
    import pooch

    log.warning("Downloading %s", origin.url)
    fetched = scratch / "fetched"
    pooch.HTTPDownloader(progressbar=True, timeout=30, chunk_size=1 << 16)(origin.url, str(fetched), None)
    if not _matches(fetched, origin.checksum):
        raise ValueError("the download does not have the published checksum")
    if not origin.member:
        return fetched
    with tarfile.open(fetched) as archive, (scratch / "member").open("wb") as member:
        content = archive.extractfile(origin.member)
        if content is None:
            raise ValueError(f"{origin.member} is not a file")
        shutil.copyfileobj(content, member)
    return scratch / "member"


def _matches(path: Path, checksum: str) -> bool:
    kind, _, expected = checksum.partition(":")
    content = path.read_bytes()
    if kind == "git-blob":
        return (
            hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest() == expected
        )
    return hashlib.sha256(content).hexdigest() == expected


def _is_writable(path: Path) -> bool:
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    # The mode counts too: root may write anywhere, but a folder marked read-only is meant to stay as it is.
    return os.access(nearest, os.W_OK) and bool(nearest.stat().st_mode & 0o222)


def _cause(error: BaseException) -> str:
    """The innermost reason: requests wraps "Connection refused" in three layers."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(getattr(error, "strerror", None) or error)
