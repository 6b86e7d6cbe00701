"""The text of a Label Studio task in HTML, whose regions are given by XPath."""

from collections import Counter
from html.parser import HTMLParser

from ...files import MAX_DEPTH, BadRow, excerpt
from ...offsets import from_utf16, same_words
from . import Record

_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_INLINE = {"a", "b", "code", "em", "font", "i", "mark", "s", "small", "span", "strong", "sub", "sup", "u"}


class Page(HTMLParser):
    """The text of some HTML, and where each node starts in it, by XPath."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self._parts: list[str] = []
        self._length = 0
        self._open: list[tuple[str, str, Counter[str]]] = [("", "", Counter())]
        self._nodes: dict[str, int] = {}
        self._in_text = False
        self.feed(html.replace("\r\n", "\n"))
        self.close()
        self.text = "".join(self._parts).rstrip()

    def placed(self, region: Record) -> Record:
        start = self._offset(region.get("start"), region.get("startOffset"))
        end = self._offset(region.get("end"), region.get("endOffset"))
        quote = str(region.get("text") or "").replace("\\n", "\n")
        if start is None or end is None or (quote and not same_words(self.text[start:end], quote)):
            # A browser mends broken HTML, which changes the paths.
            if not quote or self.text.count(quote) != 1:
                raise BadRow(f"the HTML has no {excerpt(quote)} at the XPath {excerpt(region.get('start'))}")
            start = self.text.index(quote)
            end = start + len(quote)
        return {"start": start, "end": end, "labels": region["labels"], "score": region.get("score")}

    def _offset(self, path: object, offset: object) -> int | None:
        node = self._nodes.get(str(path))
        if node is None or not isinstance(offset, int):
            return None
        return node + from_utf16(self.text[node : node + offset])(offset)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._part(tag)
        if tag not in ("html", "body"):
            path = self._child(tag)
            if tag not in _VOID and len(self._open) <= MAX_DEPTH:
                self._open.append((tag, path, Counter()))

    def handle_endtag(self, tag: str) -> None:
        self._part(tag)
        if tag in (name for name, _, _ in self._open):
            while self._open.pop()[0] != tag:
                pass

    def handle_data(self, data: str) -> None:
        if self._open[-1][0] not in ("script", "style", "title"):
            if not self._in_text:
                self._child("text()")
            self._in_text = True
            self._write(data)

    def _child(self, name: str) -> str:
        _, parent, seen = self._open[-1]
        seen[name] += 1
        path = f"{parent}/{name}[{seen[name]}]"
        self._nodes[path] = self._length
        return path

    def _part(self, tag: str) -> None:
        self._in_text = False
        if tag not in _INLINE and self._parts and not self._parts[-1].endswith("\n"):
            self._write("\n")

    def _write(self, text: str) -> None:
        self._parts.append(text)
        self._length += len(text)
