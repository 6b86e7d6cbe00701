"""The `client` command. Only settings are imported before a command runs, so that --help is quick."""

# Ctrl-C during these imports would print a traceback.
try:
    import atexit
    import errno
    import gc
    import os
    from typing import Any

    import click

    from ..errors import SlotbenchError
    from .check import check
    from .data import data
    from .evaluate import evaluate, select
    from .extract import extract
    from .finetune import finetune
    from .pick import pick
    from .report import report
    from .score import score
    from .serve import serve
except KeyboardInterrupt:
    raise SystemExit("Stopped.") from None


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        """The one place where failures become short messages."""
        try:
            return super().invoke(context)
        except SlotbenchError as error:
            message, exit_code = f"Error: {error}", error.exit_code
        except KeyboardInterrupt:
            message, exit_code = "Stopped. The same command resumes the run.", 1
        except BrokenPipeError:
            raise  # click ends quietly, as after `| head`
        except OSError as error:
            message = f"Error: {error}{_full_folders() if error.errno == errno.ENOSPC else ''}"
            exit_code = 2 if isinstance(error, FileExistsError) else 1
        from ..progress import say

        say(message)
        raise click.exceptions.Exit(exit_code)


def _full_folders() -> str:
    """Says how much space is free in the likely folders, since a failed write does not name its file."""
    import shutil
    import tempfile

    places = {"the temporary folder (TMPDIR)": tempfile.gettempdir(), "the current folder": os.getcwd()}  # noqa: PTH109
    free = (f"{shutil.disk_usage(path).free >> 20:,} MB in {name}, {path}" for name, path in places.items())
    return f". Free space: {'; '.join(free)}."


@click.group(
    cls=_Commands, commands=[evaluate, select, report, extract, serve, pick, score, data, finetune, check]
)
@click.version_option(package_name="slotbench", prog_name="slotbench")
def main() -> None:
    """Compare systems that extract named entities or slots, choose the best, and label text with it.

    To start, check your labelled data with `data`, choose a system with `select`, and label new text with
    `extract`. `evaluate` compares output formats and decodings of a language model.

    The exit status is 0 on success, 1 if the work is incomplete and the same command resumes it, 2 for bad
    usage or input, and 3 if the regression check of --fail-if-worse does not pass.
    """
    # With a corpus in memory, each full collection would hold the requests up for a tenth of a second.
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)
    # NumPy's threads would otherwise spin for a while after each product, on cores that a server needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
