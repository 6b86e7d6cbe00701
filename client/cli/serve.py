"""`client serve`"""

from typing import Any

import click

from ...server.settings import KEY_VARIABLE
from .extractor_flags import extractor_flags, extractor_from
from .flags import Plain


@click.command(cls=Plain)
@extractor_flags
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other than loopback needs a key.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=8400,
    help="0 takes a free one.  [default: 8400]",
)
@click.option("--api-key", envvar=KEY_VARIABLE, help=f"The key that requests need. Prefer {KEY_VARIABLE}.")
@click.option(
    "--max-body",
    type=click.IntRange(1),
    default=1_000_000,
    metavar="BYTES",
    help="A larger request gets 413.  [default: 1000000]",
)
@click.option(
    "--max-queue",
    type=click.IntRange(1),
    default=10_000,
    metavar="N",
    help="Texts held at once. More get 503.  [default: 10000]",
)
def serve(host: str, port: int, api_key: str | None, max_body: int, max_queue: int, **flags: Any) -> None:
    """Label text over HTTP: POST /extract, GET /health and GET /metrics. Prints its URL once it answers."""
    from ..service.settings import ServiceSettings
    from ..workflows.serve import serve_until_stopped

    settings = ServiceSettings(host, port, api_key or None, max_body, max_queue)
    serve_until_stopped(extractor_from(flags), settings, click.echo)
