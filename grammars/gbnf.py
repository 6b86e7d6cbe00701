"""Writing GBNF, the grammar notation that SGLang, vLLM and llama.cpp share."""

import re
from collections.abc import Iterable

_SPECIAL = re.compile(r'["\\\x00-\x1f]')
_NAMED = {'"': r"\"", "\\": r"\\", "\n": r"\n"}


def literal(text: str) -> str:
    """Empty for empty text, so that it vanishes from a `sequence`."""
    escaped = _SPECIAL.sub(lambda found: _NAMED.get(found[0], rf"\u{ord(found[0]):04x}"), text)
    return f'"{escaped}"' if text else ""


def sequence(*parts: str) -> str:
    return " ".join(filter(None, parts))


def either(options: Iterable[str]) -> str:
    return "(" + " | ".join(filter(None, options)) + ")"


def optional(*parts: str) -> str:
    return f"({sequence(*parts)})?"


def document(reply: str, rules: dict[str, str]) -> str:
    # llguidance lexes greedily between the symbols of the root rule, which can shut out a valid
    # reply. A root with one symbol leaves it nothing to split.
    return "".join(
        f"{name} ::= {body}\n" for name, body in {"root": "reply", "reply": reply, **rules}.items()
    )
