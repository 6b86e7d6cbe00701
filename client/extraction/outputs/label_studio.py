"""Label Studio's tasks with predictions, and the labelling config that they fit."""

from typing import Any
from xml.sax.saxutils import quoteattr

from ...progress import say
from ...runs.folder import replacing
from ..result import Extraction
from .writer import Writer, as_json

_CONFIG = """<View>
  <Style>.htx-text {{ white-space: pre-wrap; }}</Style>
  <Labels name="label" toName="text">
{labels}  </Labels>
  <Text name="text" value="$text"/>
</View>
"""


class Output(Writer):
    def start(self) -> None:
        self._labels = set(self.labels)
        self._tasks = 0

    def add(self, found: Extraction) -> None:
        self._labels.update(span.label for span in found.spans)
        task = {"data": found.own_fields(), "meta": found.remarks(), "predictions": [_prediction(found)]}
        self.put((",\n" if self._tasks else "[\n") + as_json(task))
        self._tasks += 1

    def finish(self) -> None:
        self.put("\n]\n" if self._tasks else "[]\n")
        labels = "".join(f"    <Label value={quoteattr(label)}/>\n" for label in sorted(self._labels))
        config = _CONFIG.format(labels=labels)
        if self.path:
            with replacing(path := self.path.with_suffix(".config.xml")) as draft:
                draft.write_text(config, encoding="utf-8")
        say(f"Labelling config: {path}" if self.path else f"Labelling config:\n{config}")
        if not labels:
            say("It has no labels yet. Add yours in Label Studio, or give --labels.")


def _prediction(found: Extraction) -> dict[str, Any]:
    """Label Studio counts code points, and CRLF as two, as we do. Its score can order the review."""
    regions = []
    for number, span in enumerate(found.quoted_spans()):
        value = {key: span[key] for key in ("start", "end", "text")} | {"labels": [span["label"]]}
        region = {
            "id": f"s{number}",
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "value": value,
        }
        regions.append(region | ({"score": span["confidence"]} if "confidence" in span else {}))
    least = min(found.confidences.values(), default=None)
    return {"model_version": "slotbench", "result": regions} | (
        {} if least is None else {"score": round(least, 4)}
    )
