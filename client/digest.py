"""Ids made from content. Stored runs depend on them, so the method never changes."""

import hashlib

import orjson


def digest(content: object) -> bytes:
    return hashlib.sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).digest()[:16]


def short_id(content: object) -> str:
    return digest(content).hex()[:12]
