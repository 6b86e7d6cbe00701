"""From a request to its texts, or to the reason why it is turned away."""

import asyncio
import hmac

import orjson
from aiohttp import web

from .settings import ServiceSettings

_SECONDS_FOR_A_BODY = 30
_SHAPE = 'Send {"texts": ["...", "..."]}.'


class Rejection(Exception):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def check_caller(request: web.Request, key: str | None) -> None:
    if key:
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(
            offered.encode(errors="replace"), key.encode()
        ):
            raise Rejection(401, "Send the key as `Authorization: Bearer KEY`.")
    # Any page that the user has open can reach loopback, and spend their tokens.
    elif "Origin" in request.headers:
        raise Rejection(403, "Requests from a web page need a service with a key.")


def check_size(request: web.Request, settings: ServiceSettings) -> None:
    if (request.content_length or 0) > settings.max_body:
        raise _too_large(settings)


async def texts_of(request: web.Request, settings: ServiceSettings) -> list[str]:
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            body = orjson.loads(await request.read())
    except web.HTTPRequestEntityTooLarge:
        raise _too_large(settings) from None
    except TimeoutError:
        raise Rejection(408, f"The body did not arrive within {_SECONDS_FOR_A_BODY} s.") from None
    except web.RequestPayloadError:
        raise Rejection(400, "The body is cut off, or does not have the encoding that it states.") from None
    except orjson.JSONDecodeError as error:
        raise Rejection(400, f"The body is not JSON: {error}. {_SHAPE}") from None
    if not (isinstance(body, dict) and isinstance(texts := body.get("texts"), list)):
        raise Rejection(400, f"The body has no list named texts. {_SHAPE}")
    if len(body) > 1:
        raise Rejection(400, f"The body has other keys than texts. {_SHAPE}")
    if len(texts) > settings.max_queue:
        raise Rejection(413, f"The request holds more than the limit of {settings.max_queue:,} texts.")
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise Rejection(400, f"texts[{number}] is not a string. {_SHAPE}")
    return texts


def _too_large(settings: ServiceSettings) -> Rejection:
    return Rejection(413, f"The body is larger than the limit of {settings.max_body:,} bytes.")
