"""Messages and a progress bar, on standard error."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from .blocking import stop_if_abandoned

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS_BETWEEN_LOG_LINES = 30


def printable(text: str) -> str:
    """With control characters spelled out, so that they cannot drive the terminal."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    lines = "\n".join(map(printable, message.split("\n")))
    Console(stderr=True).print(lines, markup=False, highlight=False, emoji=False, soft_wrap=True)


def counted(number: int, things: str) -> str:
    """Such as "1 reply" or "2,000 replies". `things` is a regular plural."""
    one = re.sub(r"(?<=ss)es$|s$", "", re.sub("ies$", "y", things))
    return f"{number:,} {one if number == 1 else things}"


class Bar:
    """A progress bar. In a log file, where it cannot redraw, it writes a line now and then."""

    def __init__(self, progress: Progress, title: str, total: int | None, unit: str) -> None:
        self._progress = progress
        self._task = progress.add_task(printable(title), total=total, rate="")
        self._title = title
        self._total = total
        self._unit = unit
        self._remark = ""
        self._done = self._skipped = 0
        self._began = self._drawn = self._logged = time.monotonic()

    def skip(self) -> None:
        """Work that was already done counts toward neither the rate nor the time left."""
        self._skipped += 1
        self._draw()

    def advance(self, remark: str = "") -> None:
        stop_if_abandoned()
        self._done += 1
        self._remark = remark and f", {remark}"
        self._draw()

    def finish(self, batched: bool) -> None:
        count = self._done + self._skipped
        if count and batched:
            say(f"{self._title}: {counted(count, self._unit)} in all, with the Batch API")
        elif count:
            stored = f", and {self._skipped:,} more that needed no request" if self._skipped else ""
            seconds = time.monotonic() - self._began
            pace = f"in {seconds:,.0f} s ({self._done / seconds:,.1f}/s)"
            say(f"{self._title}: {counted(self._done, self._unit)} {pace}{stored}")

    def _draw(self) -> None:
        now = time.monotonic()
        if now - self._drawn < 0.1:
            return
        self._drawn = now
        total = self._total and self._total - self._skipped
        rate = self._done / (now - self._began)
        pace = f"{rate:,.1f}/s{self._remark}"
        self._progress.update(self._task, completed=self._done, total=total, rate=pace)
        if self._progress.disable and self._done and now - self._logged > _SECONDS_BETWEEN_LOG_LINES:
            self._logged = now
            left = f" of {total:,}, {(total - self._done) / rate / 60:,.1f} min left" if total else ""
            say(f"{self._title}: {self._done:,}{left}, {pace}")


@contextmanager
def progress_bar(
    title: str, total: int | None, unit: str = "replies", *, batched: bool = False
) -> Iterator[Bar]:
    """Ends with a summary line. `batched` says that the Batch API has already delivered the replies."""
    console = Console(stderr=True)
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[rate]}"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        speed_estimate_period=120,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    ) as progress:
        bar = Bar(progress, title, total, unit)
        yield bar
    bar.finish(batched)
