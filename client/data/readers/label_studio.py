"""Label Studio: tasks in full JSON, the JSON-MIN and CSV exports, and regions on text or HTML."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from html.parser import HTMLParser
from typing import Any

from ..files import MAX_DEPTH, BadRow, InputFile, excerpt
from ..options import ReadOptions
from ..spans import from_utf16, same_words
from ..tables import field_key
from .schema import SPAN_FIELDS, TAG_FIELDS, Record, Rewrite, as_list

_SOURCES = ("annotations", "completions", "predictions")

_LABELS = ("labels", "hypertextlabels", "htmllabels")
_BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "error"}

_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_INLINE = {"a", "b", "code", "em", "font", "i", "mark", "s", "small", "span", "strong", "sub", "sup", "u"}


def _is_task(record: Record) -> bool:
    return isinstance(record.get("data"), dict) and any(name in record for name in _SOURCES)


def label_studio_adapter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    """Label Studio's full JSON export, and the tasks with predictions that it imports."""
    if not any(map(_is_task, head)):
        return None
    sources = (options.label_column,) if options.label_column in _SOURCES else _SOURCES
    if options.as_predictions and len(sources) > 1 and any(task.get("predictions") for task in head):
        sources = ("predictions",)
    # A task without annotations is unfinished work, and its predictions are not its labels.
    usual = next((name for name in sources if any(name in task for task in head)), sources[0])

    def source_of(task: Record) -> str:
        filled = next((name for name in sources if task.get(name)), usual)
        return usual if filled == "predictions" and not options.trust_labels else filled

    def rewrite(task: Record, line: int) -> Iterator[Record]:
        if not isinstance(task.get("data"), dict):
            raise BadRow(f"a Label Studio task needs an object named data, but found {excerpt(task)}")
        data = {field_key(name): value for name, value in task["data"].items()}
        source = source_of(task)
        meta = task["meta"] if isinstance(task.get("meta"), dict) else {}
        error = (meta.get("error") or data.get("error")) if source == "predictions" else None
        done = [attempt for attempt in _objects(task.get(source)) if not attempt.get("was_cancelled")]
        if not done and not error:
            file.note(line, f"tasks without {source} were skipped")
            return
        if source == "predictions" and options.label_column is None:
            only = "" if options.as_predictions else "only "
            file.note(line, f"tasks have {only}a model's predictions, which were read as its labels")
        if len(done) > 1:
            file.note(
                line,
                f"tasks have several {source}: the one marked as ground truth was read, or else the last",
            )
        chosen = next((attempt for attempt in done if attempt.get("ground_truth")), done[-1] if done else {})
        results = [each for each in _objects(chosen.get("result")) if isinstance(each.get("value"), dict)]
        regions = [each for each in results if "start" in each["value"]]
        if results and not regions and not file.unread:
            file.unread.append(f"{file.place(line)}: the {source} hold {_kind(results[0])}, and no spans")
        if len({str(region.get("to_name")) for region in regions}) > 1:
            regions = _of_one_text(regions, options)
        # The tag that shows a text is usually named after its field.
        if regions and isinstance(shown := data.get(field_key(regions[0].get("to_name"))), str):
            data |= {"text": shown}
        values = [{"score": region.get("score"), **region["value"]} for region in regions]
        record = with_regions({n: v for n, v in data.items() if n != "error"}, values, file, line, options)
        by_model = "nobody" if meta.get("labelled_by") == "nobody" and not values else "model"
        yield record | {
            "id": data.get("id", task.get("id")),
            "_task_id": None,  # A task is one record already, whatever its data calls itself.
            "labelled_by": by_model if source == "predictions" else "person",
            "teacher_saw": meta.get("teacher_saw"),
            "truncated": meta.get("truncated"),
            "error": error,
        }

    return rewrite


def _of_one_text(regions: list[Record], options: ReadOptions) -> list[Record]:
    wanted = field_key(options.text_column)
    if chosen := [region for region in regions if field_key(region.get("to_name")) == wanted]:
        return chosen
    names = sorted({str(region.get("to_name")) for region in regions})
    raise BadRow(f"the task has spans on {' and '.join(names)}: choose one text with --text-column")


def _kind(result: Record) -> str:
    return excerpt(result.get("type") or ", ".join(result["value"]))


def _objects(value: Any) -> list[Record]:
    if value and not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise BadRow(f"expected Label Studio's list of objects, but found {excerpt(value)}")
    return value or []


def label_studio_min_adapter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    """Label Studio's JSON-MIN and CSV exports: a record for each annotation, a field for each control."""
    controls = {name for record in head for name, value in record.items() if _holds_regions(value)}
    wanted = options.label_column and field_key(options.label_column)
    # Beside our own `spans`, regions are only an input's field that `extract` repeated.
    if not controls or (wanted not in controls if wanted else _has_other_spans(head, controls)):
        return None

    def rewrite(record: Record, line: int) -> Iterator[Record]:
        names = [n for n in record if (n == wanted if wanted else n in controls or _holds_regions(record[n]))]
        regions = [region for name in names for region in as_list(record[name])]
        if not regions and record.get("annotation_id", 0) in (None, ""):
            file.note(line, "tasks without annotations were skipped")
            return
        data = {name: value for name, value in record.items() if name not in (*names, *controls)}
        yield with_regions(data, regions, file, line, options) | {"labelled_by": "person"}

    return rewrite


def _has_other_spans(head: list[Record], controls: set[str]) -> bool:
    return "spans" not in controls and any("spans" in record for record in head)


def _holds_regions(value: Any) -> bool:
    if isinstance(value, str) and value.lstrip().startswith("[{"):
        with suppress(BadRow):
            value = as_list(value)
    return isinstance(value, list) and any(map(is_region, value[:1]))


def is_region(value: Any) -> bool:
    return (
        isinstance(value, dict) and "start" in value and any(key in value for key in (*_LABELS, "taxonomy"))
    )


def with_regions(
    data: Record, regions: list[Any], file: InputFile, line: int, options: ReadOptions
) -> Record:
    """A task's data as a plain record."""
    if not all(isinstance(region, dict) for region in regions):
        raise BadRow(f"expected Label Studio's list of objects, but found {excerpt(regions)}")
    texts = [name for name, value in data.items() if isinstance(value, str) and name not in _BOOKKEEPING]
    # The data may have a column of labels of its own, which the regions replace.
    own = {name: value for name, value in data.items() if name not in SPAN_FIELDS + TAG_FIELDS}
    record = own | ({"text": data[texts[0]]} if len(texts) == 1 else {})
    labelled = {_place(region) for region in regions if any(region.get(key) for key in _LABELS)}
    spans = []
    for region in regions:
        if "paragraphlabels" in region:
            raise BadRow("spans on Label Studio's Paragraphs are not read. Use its Text and Labels tags")
        labels = next(filter(None, map(region.get, _LABELS)), None)
        if labels is None and _place(region) not in labelled and isinstance(region.get("taxonomy"), list):
            labels = [
                "/".join(map(str, path)) if isinstance(path, list) else path for path in region["taxonomy"]
            ]
        if labels:
            spans.append(region | {"labels": labels})
        elif _place(region) in labelled:
            file.note(line, "choices, taxonomies and comments on labelled spans were not read")
        else:
            file.note_unread(line, "regions without a label or a taxonomy were left out")
    if any("startOffset" in span for span in spans) or (not spans and "html" in texts):
        name = field_key(options.text_column or ("html" if "html" in texts else "text"))
        if not isinstance(record.get(name), str):
            raise BadRow("spans on HTML need one text: name its field with --text-column")
        page = Page(record[name])
        record |= {name: page.text, "text": page.text}
        spans = [page.locate(span) for span in spans]
    return record | {field_key(options.label_column or "spans"): spans}


def _place(region: Record) -> str:
    return str([region.get(key) for key in ("start", "end", "startOffset", "endOffset")])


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

    def locate(self, region: Record) -> Record:
        start = self._offset(region.get("start"), region.get("startOffset"))
        end = self._offset(region.get("end"), region.get("endOffset"))
        quote = str(region.get("text") or "").replace("\\n", "\n")
        if start is None or end is None or (quote and not same_words(self.text[start:end], quote)):
            # A browser repairs broken HTML, which changes the paths.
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
