"""Label Studio's full JSON export. Its JSON-MIN and CSV exports are plain records."""

from typing import Any

from ..files import BadRow, InputFile, excerpt
from ..options import ReadOptions
from ..tables import field_key

_SOURCES = ("annotations", "completions", "predictions")


def is_task(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and any(name in record for name in _SOURCES)


def flatten(task: dict[str, Any], options: ReadOptions, file: InputFile, line: int) -> dict[str, Any] | None:
    """The task as a record of text and spans, or None where nobody labelled it."""
    sources = (options.label_column,) if options.label_column in _SOURCES else _SOURCES
    # A task without annotations is unfinished work, and its predictions are not its labels.
    source = next((name for name in sources if name in task), sources[0])
    done = [attempt for attempt in _objects(task.get(source)) if not attempt.get("was_cancelled")]
    if not done:
        file.note(line, f"tasks without {source} were skipped")
        return None
    if source == "predictions" and options.label_column is None:
        file.note(line, "tasks have only a model's predictions, which were read as their labels")
    if len(done) > 1:
        file.note(line, f"tasks have several {source}: the ground truth was read, or else the last")
    chosen = next((attempt for attempt in done if attempt.get("ground_truth")), done[-1])
    values = [result.get("value") for result in _objects(chosen.get("result"))]
    spans = [value for value in values if isinstance(value, dict) and "labels" in value]
    data = {field_key(name): value for name, value in task["data"].items()}
    texts = [value for value in data.values() if isinstance(value, str)]
    return {**data, **({"text": texts[0]} if len(texts) == 1 else {}), options.label_column or "spans": spans}


def _objects(value: Any) -> list[dict[str, Any]]:
    if value and not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise BadRow(f"expected Label Studio's list of objects, but found {excerpt(value)}")
    return value or []
