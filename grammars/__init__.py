"""Output formats: how mentions are written, read back, and enforced by a grammar."""

from .format import Format
from .grounded import grounded_grammar
from .json_list import JsonList
from .kv import KeyValue
from .mention import Mention
from .syntax import Grammar, syntax_grammar
from .template import Template
from .value_first import ValueFirst
from .xml_tags import XmlTags

FORMATS: dict[str, Format] = {
    format.name: format
    for format in (
        JsonList(),
        KeyValue(),
        XmlTags(),
        ValueFirst(),
        Template(),
    )
}

__all__ = ["FORMATS", "Format", "Grammar", "Mention", "grounded_grammar", "syntax_grammar"]
