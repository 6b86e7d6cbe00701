"""Label Studio's regions as spans: those of Labels and Taxonomy on text, and of HyperTextLabels on HTML."""

from typing import Any

from ...files import BadRow, InputFile, excerpt
from ...options import ReadOptions
from ...tables import field_key
from ..field_names import SPAN_FIELDS, TAG_FIELDS
from . import Record
from .label_studio_html import Page

_LABELS = ("labels", "hypertextlabels", "htmllabels")
_BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "error"}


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
            raise BadRow("spans on Label Studio's Paragraphs are not read: label one text with Labels")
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
        spans = [page.placed(span) for span in spans]
    return record | {field_key(options.label_column or "spans"): spans}


def _place(region: Record) -> str:
    return str([region.get(key) for key in ("start", "end", "startOffset", "endOffset")])
