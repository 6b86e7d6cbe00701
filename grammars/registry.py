"""Every format by its name."""

from .bio import Bio
from .format import Format
from .inline import Inline
from .json_list import JsonList
from .json_records import JsonRecords
from .kv import KeyValue
from .prose import Prose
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
        Inline(),
        Bio(),
        Prose(),
        JsonRecords(),
    )
}


def reply_format(name: str) -> Format | None:
    """The format that a stored reply was asked in, which may be another's `schema_variant`."""
    variants = (format.schema_variant for format in FORMATS.values())
    return FORMATS.get(name) or next((each for each in variants if each and each.name == name), None)
