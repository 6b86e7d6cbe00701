"""Label Studio's full JSON export, and the tasks with predictions that it imports."""

from collections.abc import Iterator
from typing import Any

from ...files import BadRow, InputFile, excerpt
from ...options import ReadOptions
from ...tables import field_key
from . import Record, Rewrite
from .label_studio_regions import with_regions

_SOURCES = ("annotations", "completions", "predictions")


def _is_task(record: Record) -> bool:
    return isinstance(record.get("data"), dict) and any(name in record for name in _SOURCES)


def rewriter(file: InputFile, head: list[Record], options: ReadOptions) -> Rewrite | None:
    if not any(map(_is_task, head)):
        return None
    sources = (options.label_column,) if options.label_column in _SOURCES else _SOURCES
    if options.as_predictions and len(sources) > 1 and any(task.get("predictions") for task in head):
        sources = ("predictions",)
    # A task without annotations is unfinished work, and its predictions are not its labels.
    source = next((name for name in sources if any(name in task for task in head)), sources[0])

    def rewrite(task: Record, line: int) -> Iterator[Record]:
        if not isinstance(task.get("data"), dict):
            raise BadRow(f"a Label Studio task needs an object named data, but found {excerpt(task)}")
        data = {field_key(name): value for name, value in task["data"].items()}
        holders = (each for each in (task.get("meta"), data) if isinstance(each, dict))
        error = next(filter(None, (each.get("error") for each in holders)), None)
        error = error if source == "predictions" else None
        done = [attempt for attempt in _objects(task.get(source)) if not attempt.get("was_cancelled")]
        if not done and not error:
            file.note(line, f"tasks without {source} were skipped")
            return
        if source == "predictions" and options.label_column is None:
            only = "" if options.as_predictions else "only "
            file.note(line, f"tasks have {only}a model's predictions, which were read as their labels")
        if len(done) > 1:
            file.note(line, f"tasks have several {source}: the ground truth was read, or else the last")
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
        # A task is one record already, whatever its data calls itself.
        data = {name: value for name, value in data.items() if name not in ("error", "id")}
        yield with_regions(data, values, file, line, options) | ({"error": error} if error else {})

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
