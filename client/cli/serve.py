"""`client serve`"""

from typing import Any

import click

from ...server.settings import KEY_VARIABLE
from ..service.settings import ServiceSettings
from ..settings import SERVICE
from .extractor_flags import extractor_flags, extractor_from
from .flags import command, flag, flags_of, typed


@command(main="--run --recipe --data --labels --system --model --url --host --port --api-key")
@extractor_flags
@flags_of(ServiceSettings)
@flag(
    "--api-key",
    section=SERVICE,
    envvar=KEY_VARIABLE,
    metavar="KEY",
    help=f"The API key that requests must send. Setting {KEY_VARIABLE} is safer, since other users can "
    "see a command line.",
)
def serve(api_key: str | None, **flags: Any) -> None:
    """Label text over HTTP.

    The routes are POST /extract, POST /model/parse (as in Rasa), GET /health and GET /metrics. The URL is
    printed once the service is ready. Choose the system as for `client extract`.
    """
    from ..workflows.serve import serve_until_stopped

    settings = ServiceSettings(key=api_key or None, **typed(ServiceSettings, flags))
    serve_until_stopped(extractor_from(flags), settings, click.echo)
