"""Ids made from content. Stored runs depend on them, so the method never changes."""

import hashlib

import orjson

from ..grammars.words import folded


def digest_bytes(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def digest(content: object) -> bytes:
    return digest_bytes(orjson.dumps(content, option=orjson.OPT_SORT_KEYS))


def short_id(content: object) -> str:
    return digest(content).hex()[:12]


def text_id(text: str) -> str:
    """Lets a trained model say which sentences it has seen, without holding them."""
    return digest_bytes(folded(text).encode()).hex()[:12]
