"""`client extract`"""

from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..corpora import ReadOptions
from .flags import FILE, MODEL_FIELDS, SERVER_FLAGS, Plain, adding, given, labels_flag
from .read_options import TABLE_FLAGS

if TYPE_CHECKING:
    from ..extraction.extractor import Extractor

_OUTPUT_BY_SUFFIX = {
    ".conll": "conll",
    ".html": "html",
    **dict.fromkeys([".jsonl", ".ndjson", ".json", ".txt", ""], "jsonl"),
}


@click.command(cls=Plain)
@click.argument("source", metavar="[FILE]", type=FILE, required=False)
@click.option(
    "--run", type=FILE, metavar="DIR", help="Use the recipe that this run selected, or its best cell."
)
@click.option("--cell", metavar="ID", help="Use this cell of the run.")
@click.option("--recipe", type=FILE, metavar="FILE", help="Use an exported extractor, or a recipe.")
@click.option("--data", metavar="NAME|PATH", help="The corpus that gives examples, or one of the run's.")
@labels_flag
@click.option("--model", metavar="NAME", help="[default: the run's, or the one that is served]")
@adding(SERVER_FLAGS)
@click.option(
    "--format", "--formats", metavar="NAME|FILE.py", help="The format to ask in, in place of the recipe's."
)
@click.option("--decoding", metavar="NAME", help="In place of the recipe's.")
@click.option("--max-tokens", type=int, metavar="N", help="In place of the recipe's.")
@click.option("--split-over", type=int, metavar="N", help="Cut longer texts into sentences.  [default: 300]")
@click.option("--layout", type=click.Choice(["text", "json", "csv", "xlsx"]), help="If not recognised.")
@adding(TABLE_FLAGS)
@click.option("--out", type=FILE, metavar="FILE", help="[default: standard output]")
@click.option(
    "--output", type=click.Choice(["jsonl", "conll", "html"]), help="[default: by --out's suffix, or jsonl]"
)
@click.option(
    "--cache", type=FILE, metavar="DIR", help="Keeps replies.  [default: RUN/extract, or runs/extract]"
)
@click.option("--no-cache", is_flag=True, help="Keep no replies, and so give up resuming.")
@click.option("--export", type=FILE, metavar="FILE", help="Save the recipe and its examples as one file.")
def extract(source: Path | None, no_cache: bool, **flags: Any) -> None:
    """Label text: a text a line, JSONL, CSV or xlsx. Without FILE, or with -, standard input."""
    from ..progress import say
    from ..workflows.extract import extract_file

    out = flags["out"]
    suffix = out.suffix.lower() if out else ""
    if not flags["output"] and suffix not in _OUTPUT_BY_SUFFIX:
        raise click.UsageError(f"No output is known by the suffix {suffix}. Give --output")
    if no_cache and flags["cache"]:
        raise click.UsageError("--cache cannot go with --no-cache")
    extractor = _with_changes(_extractor(flags), given(flags))
    if flags["export"]:
        extractor.save(flags["export"])
        say(f"Exported: {flags['export']}")
        if source is None:
            return
    extract_file(
        extractor,
        source or Path("-"),
        layout=flags["layout"],
        reading=ReadOptions(
            **{name: flags[name] for name in ("encoding", "separator", "sheet", "text_column")}
        ),
        out=out,
        output=flags["output"] or _OUTPUT_BY_SUFFIX[suffix],
        cache_folder=None if no_cache else flags["cache"] or Path(flags["run"] or "runs", "extract"),
    )


def _extractor(flags: dict[str, Any]) -> "Extractor":
    from ...server.tuning.record import RECORD_NAME
    from ..backends.model import Model
    from ..config.formats import format_names
    from ..config.recipe import PRESETS, Recipe
    from ..corpora import load_corpus
    from ..extraction.extractor import Extractor

    run, recipe, data, model = (flags[name] for name in ("run", "recipe", "data", "model"))
    if (run and recipe) or (flags["cell"] and not run):
        raise click.UsageError("--run cannot go with --recipe, and --cell needs --run")
    if run:
        return Extractor.from_run(run, model=model, data=data, cell=flags["cell"])
    if recipe:
        format_names(filter(None, [flags["format"]]))  # the recipe may name a format of that file
        extractor = Extractor.load(recipe)
    elif data:
        extractor = Extractor(recipe=Recipe(**PRESETS["best"]))
    elif flags["labels"] or not model or flags["url"] or Path(model, RECORD_NAME).exists():
        extractor = Extractor.zero_shot(())
    else:
        raise click.UsageError("Give --run, --recipe, --data or --labels, or a tuned model")
    if data:
        extractor = Extractor.from_corpus(load_corpus(data), extractor.recipe, extractor.model)
    if model:
        extractor = replace(
            extractor, model=replace(extractor.model, name=model) if extractor.model.url else Model(model)
        )
    return extractor


def _with_changes(extractor: "Extractor", changes: dict[str, Any]) -> "Extractor":
    from ..backends.model import Traffic
    from ..config.formats import one_format
    from ..config.labels import read_labels

    def only(*names: str) -> dict[str, Any]:
        return {name: changes[name] for name in names if name in changes}

    asking = only("format", "decoding", "max_tokens")
    if "format" in asking:
        asking["format"] = one_format(asking["format"], extractor.recipe.format)
    if "labels" in changes:
        asking["descriptions"] = read_labels(changes["labels"])
    return replace(
        extractor,
        recipe=replace(extractor.recipe, **asking),
        model=replace(extractor.model, **only(*MODEL_FIELDS)),
        **only("split_over", *(each.name for each in fields(Traffic))),
    )
