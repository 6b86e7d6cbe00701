"""Text that a user can post in public."""

import getpass
import os
import re
import socket
from contextlib import suppress
from pathlib import Path

from ..backends.endpoint import Endpoint
from ..backends.model import Model
from ..errors import InputError

_SECRET_VARIABLE = re.compile("(KEY|TOKEN|SECRET|PASSWORD)$")
_SHORTEST_SECRET = 6


def anonymous(text: str, model: Model) -> str:
    """Without keys, the user's name and home folder, or the names of this machine and of the server."""
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(value.strip()) >= _SHORTEST_SECRET:
            text = text.replace(value.strip(), "[hidden]")
    words = {socket.gethostname(): "[host]", socket.gethostname().partition(".")[0]: "[host]"}
    with suppress(InputError):  # a URL that is refused is never quoted
        endpoint = Endpoint.at(model.url or "", os.environ.get(model.key_variable), model.headers)
        text = endpoint.redact(text)
        words[endpoint.base.host or ""] = "[server]"
    with suppress(KeyError, OSError):  # in a container, the user may have no name
        words[getpass.getuser()] = "[user]"
    with suppress(RuntimeError):
        words |= {str(home): "~" for home in (Path.home(), Path.home().resolve()) if home.name}
    for word in sorted(filter(None, words), key=len, reverse=True):
        start = r"(?<![^\W_])" if word[0].isalnum() else ""
        text = re.sub(rf"{start}{re.escape(word)}(?![^\W_])", words[word], text, flags=re.IGNORECASE)
    return re.sub(r"(?<=://)[^/\s@]+@", "[hidden]@", text)
