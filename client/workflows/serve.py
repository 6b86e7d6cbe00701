"""`serve`: an extractor behind HTTP, until a signal."""

import asyncio
import logging
import signal
from collections.abc import Callable

from aiohttp import web

from ...server.registry import api_url, free_port
from ..errors import InputError, RunInterrupted
from ..extraction.documents import Document
from ..extraction.extractor import Extractor
from ..extraction.session import ExtractorSession
from ..llm.hosting import as_our_errors
from ..progress import counted, say
from ..service.app import Service
from ..service.settings import ServiceSettings

_BACKLOG = 1024


def serve_until_stopped(
    extractor: Extractor, settings: ServiceSettings, on_ready: Callable[[str], None]
) -> None:
    """Checks the port, the system and its server before it takes the first request."""
    if extractor.batch:
        raise InputError("A service cannot wait for the Batch API. Leave out `batch`.")
    with as_our_errors():
        free_port(settings.host, settings.port)
    with extractor:
        session = extractor.session
        session.budget_per_call = False
        ready = session.run(session.connection.ready())
        # Only a reply shows that a server gives confidences. A tagger builds its index on its first text.
        if extractor.min_confidence is not None or not ready.backend:
            warm_up = [Document(each.text) for each in extractor.spec.pool.sentences if each.spans][:3]
            session.run(session.label(warm_up))
        asyncio.run(_listen(session, settings, extractor.timeout, on_ready))


async def _listen(
    session: ExtractorSession, settings: ServiceSettings, timeout: float, on_ready: Callable[[str], None]
) -> None:
    signals: asyncio.Queue[None] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)
    # aiohttp would log the bytes of a malformed request, which may hold a text or the key.
    silent = logging.Logger(__name__, logging.CRITICAL)
    service = Service(session, settings)
    runner = web.AppRunner(
        service.application(),
        access_log=None,
        logger=silent,
        handler_cancellation=True,
        shutdown_timeout=timeout,
    )
    await runner.setup()
    await web.TCPSite(runner, settings.host, settings.port, backlog=_BACKLOG).start()
    on_ready(api_url(*runner.addresses[0][:2]).removesuffix("/v1"))
    await signals.get()
    pending = counted(service.pending_texts, "texts")
    waiting = f" Finishing the pending requests first ({pending}). Press Ctrl-C again to drop them."
    say("Stopping." + waiting * bool(service.pending_texts))
    finishing, again = asyncio.create_task(runner.cleanup()), asyncio.create_task(signals.get())
    await asyncio.wait([finishing, again], return_when=asyncio.FIRST_COMPLETED)
    if not finishing.done():
        session.close(timeout=0)  # its callers get 503
        await finishing
        raise RunInterrupted("Stopped before every request was answered.")
