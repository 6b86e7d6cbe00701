"""UIMA XMI, as WebAnno and INCEpTION export it: one text, and elements that hold offsets into it."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl, Locator

from ...core import Span
from ..files import MAX_DEPTH, BadRow, InputFile, Match, excerpt
from ..options import ReadOptions
from ..records import Entry, as_name
from ..segments import document_entries, document_sentences
from ..spans import clean_sentence, from_utf16

_START = re.compile(r"<(\?xml|!DOCTYPE|!--|\w+:XMI)")
_STRUCTURE = {
    "Sentence",
    "Paragraph",
    "DocumentMetaData",
    "DocumentAnnotation",
    "TagsetDescription",
    "METADATA",
}


@dataclass(frozen=True)
class _Element:
    line: int
    prefix: str
    name: str
    attributes: dict[str, str]


class _Collector(ContentHandler):
    def __init__(self, file: InputFile) -> None:
        super().__init__()
        self.elements: list[_Element] = []
        self._file = file
        self._depth = 0
        self._place = Locator()

    def setDocumentLocator(self, locator: Locator) -> None:
        self._place = locator

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        line = self._place.getLineNumber() or 0
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._file.error(line, f"nested past the limit of {MAX_DEPTH} levels")
        prefix, _, local = name.rpartition(":")
        if local != "Token":
            self.elements.append(_Element(line, prefix, local, dict(attrs.items())))

    def endElement(self, name: str) -> None:
        self._depth -= 1


def match_xmi(file: InputFile, options: ReadOptions) -> Match:
    return Match.CERTAIN.when(_START.match(file.head[0].lstrip()))


def read_xmi(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    elements = _elements(file)
    texts = [element for element in elements if "sofaString" in element.attributes]
    if len(texts) != 1:
        raise file.error(
            None,
            f"XML must be UIMA XMI with one text (sofaString), but this file has {len(texts)}",
        )
    text = texts[0].attributes["sofaString"]
    convert = int if options.offsets == "code-points" else from_utf16(text)  # as Java counts
    custom = {name[6:] for name, uri in elements[0].attributes.items() if uri.endswith("/custom.ecore")}
    starts, spans, rejected, others = [], [], [], {}
    for element in elements:
        label = _label(element, custom, options.label_column)
        if "end" in element.attributes and not label and element.name not in _STRUCTURE:
            others[element.name] = element.line
        if "end" not in element.attributes or not (label or element.name == "Sentence"):
            continue
        offsets = element.attributes.get("begin", "0"), element.attributes["end"]
        start, end = (convert(int(at)) if at.isdecimal() and len(at) < 20 else -1 for at in offsets)
        if not 0 <= start <= end <= len(text):
            cause = f"the span {excerpt('-'.join(offsets))} is outside the text of {len(text)} characters"
            file.reject(element.line, cause)
            rejected.append((start, end))
        elif element.name == "Sentence":
            starts.append(start)
        elif label and start < end:  # An empty one, such as E3C's METADATA, describes the document.
            spans.append(Span(start, end, label, as_name(element.attributes.get("identifier"))))
    if others:
        file.unread.append(
            f"{file.name}: no span was read, but it has annotations of {excerpt(', '.join(others))}. "
            f"Name their type and feature, as in --label-column {next(iter(others))}.value"
        )
    try:
        whole = clean_sentence(text, spans, file, 0, document=file.source)
    except BadRow as fault:
        raise file.error(texts[0].line, fault) from None
    whole = replace(whole, line=texts[0].line)
    if not starts:
        return iter(document_entries(Entry(whole), rejected))
    return (Entry(sentence) for _, sentence in document_sentences(whole, starts, rejected))


def _label(element: _Element, custom: set[str], chosen: str | None) -> str | None:
    """A named entity's value, or a custom layer's name. Relations have offsets too, but are not spans."""
    layer, _, feature = (chosen or "").rpartition(".")
    if layer:
        return (element.attributes.get(feature, "").strip() or layer) if element.name == layer else None
    if (element.prefix not in custom and element.name != "NamedEntity") or "Governor" in element.attributes:
        return None
    feature = feature or ("value" if element.name == "NamedEntity" else "label")
    return element.attributes.get(feature, "").strip() or element.name


def _elements(file: InputFile) -> list[_Element]:
    from defusedxml import DefusedXmlException, sax

    collector = _Collector(file)
    try:
        sax.parse(io.StringIO(file.read_text().lstrip(), newline=""), collector, forbid_dtd=True)
    except SAXParseException as error:
        raise file.error(error.getLineNumber(), f"not valid XML, or cut off ({error.getMessage()})") from None
    except DefusedXmlException:
        raise file.error(None, "XML with a DOCTYPE or entities of its own is not read. Remove them") from None
    return collector.elements
