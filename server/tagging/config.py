"""What a model's config.json says of it. This needs no torch."""

from collections.abc import Mapping
from typing import Any

_WRITES_TEXT = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")


def is_encoder(config: Mapping[str, Any]) -> bool:
    writes = any(name.endswith(_WRITES_TEXT) for name in config.get("architectures") or ())
    return not (writes or config.get("is_encoder_decoder") or config.get("is_decoder"))


def classifier_tags(config: Mapping[str, Any]) -> list[str]:
    """Empty for a model that does not classify tokens."""
    if not any(name.endswith("ForTokenClassification") for name in config.get("architectures") or ()):
        return []
    names = config.get("id2label") or {}
    return [str(names[number]) for number in sorted(names, key=int)]
