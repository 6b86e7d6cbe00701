"""Loading a network inside the client's own process."""

from collections.abc import Iterator
from contextlib import contextmanager

from transformers.utils import logging

from ..engine.cpu import keep_freed_memory
from ..errors import ServeError


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Quiets transformers, which would warn of the new head that we ask for."""
    keep_freed_memory()
    logging.disable_progress_bar()
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    except Exception as error:  # The hub, transformers and torch each raise their own kinds.
        raise ServeError(f"Cannot load {model}: {' '.join(str(error).split())}") from error
    finally:
        logging.set_verbosity(verbosity)
