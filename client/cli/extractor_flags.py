"""The flags that `extract`, `serve` and `pick` share, and the extractor that they describe."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..config.extraction import ExtractorSettings
from ..config.formats import format_names, one_format
from ..config.functions import loaded_system
from ..config.recipe import PRESETS, Recipe, preset
from ..config.study import Study
from ..core import Corpus
from ..data import ReadOptions, load_corpus
from ..data.options import LAYOUTS
from ..data.rule_files import list_files, with_rules
from ..extraction.outputs import OUTPUTS
from ..llm.model import ModelSettings
from ..settings import DATA, MODELS, OUTPUT, READING, SYSTEMS, as_tuple, settings_of
from .flags import FILE, flag, flags_of, together, typed, was_typed

if TYPE_CHECKING:
    from ..extraction.extractor import Extractor
    from ..extraction.files import Files

_OUTPUT_FLAGS = {"out", "export"}

extractor_flags = together(
    flag(
        "--run",
        section=SYSTEMS,
        type=FILE,
        metavar="DIR",
        help="Use the system that the report of this run folder recommends.",
    ),
    flag(
        "--cell",
        section=SYSTEMS,
        metavar="ID",
        help="With --run, use this system instead. ID is that of a cell, which is one row of the report.",
    ),
    flag(
        "--recipe",
        section=SYSTEMS,
        type=FILE,
        metavar="PATH",
        help="Use an extractor that --export saved, or a file of recipe settings.",
    ),
    flag(
        "--data",
        section=DATA,
        metavar="NAME|PATH",
        help="Labelled data to learn from. By default this trains `encoder`, or `crf` without torch. "
        "With --model or --url, that tagger guides the language model. With --run, this chooses "
        "one of the run's corpora.",
    ),
    flag(
        "--system",
        section=SYSTEMS,
        metavar="NAME",
        help="Use a system that needs no language model: copy, counts, crf, rules, encoder, encoder:MODEL, "
        "or FILE.py:FUNCTION for your own function.",
    ),
    flags_of(Study, "rules"),
    flags_of(Recipe, "intents", overrides=True),
    flag(
        "--preset",
        section=SYSTEMS,
        metavar="|".join(PRESETS),
        help="Prompt a language model with ready-made settings. `best` lets a CRF guide the model, for "
        "accuracy. `fast` uses prompts that are cheap to serve.",
    ),
    flag(
        "--model",
        section=MODELS,
        metavar="NAME",
        help="The language model.  [default: the run's, or the one that is being served]",
    ),
    flags_of(
        Recipe, "descriptions", "guidelines", "format", "decoding", "retrieval", "max_tokens", overrides=True
    ),
    flags_of(ModelSettings),
    flags_of(ExtractorSettings, omit=["batch"]),
)
file_flags = together(
    flag(
        "--layout",
        section=READING,
        type=click.Choice(["text", *sorted(LAYOUTS)]),
        metavar="NAME",
        help=f"The format of the input file, if it is not recognised: text, {', '.join(sorted(LAYOUTS))}.",
    ),
    flags_of(ReadOptions, "encoding", "separator", "sheet", "text_column", "group_column"),
    flag(
        "--out",
        section=OUTPUT,
        type=FILE,
        metavar="FILE",
        help="The file to write.  [default: standard output]",
    ),
    flag(
        "--output",
        section=OUTPUT,
        type=click.Choice(list(OUTPUTS)),
        metavar="NAME",
        help=f"The format to write: {', '.join(OUTPUTS)}.  [default: from the suffix of --out, or else "
        "jsonl]",
    ),
    flag(
        "--cache",
        section=OUTPUT,
        type=FILE,
        metavar="DIR",
        help="The folder that caches a model's replies, so that a stopped command can resume. "
        "[default: RUN/extract, or runs/extract]",
    ),
    flag(
        "--no-cache",
        section=OUTPUT,
        is_flag=True,
        help="Cache no replies. A stopped command then starts again from the beginning.",
    ),
)


def files_from(source: Path, flags: dict[str, Any]) -> "Files":
    from ..extraction.files import Files

    suffix = flags["out"].suffix.lower() if flags["out"] else ""
    output = flags["output"] or next((name for name, known in OUTPUTS.items() if suffix in known), None)
    if not output:
        raise click.UsageError(
            f"The suffix {suffix} of --out is not that of a known output format. Give --output."
        )
    if flags["no_cache"] and flags["cache"]:
        raise click.UsageError("--cache cannot go with --no-cache")
    cache = flags["cache"] or Path(flags["run"] or "runs", "extract")
    # --layout here names a format of texts, not of labelled files.
    options: dict[str, Any] = typed(ReadOptions, flags) | {"layout": None}
    reading = ReadOptions(**options)
    files = Files(
        source=source,
        layout=flags["layout"],
        reading=reading,
        out=flags["out"],
        output=output,
        cache_folder=None if flags["no_cache"] else cache,
        other_inputs=_other_inputs(flags),
    )
    if files.out:
        files.check(files.out)
    return files


def with_examples(files: "Files", extractor: "Extractor") -> "Files":
    """Adds the source files of the extractor's examples to those that the output must not overwrite."""
    from ..runs.overwriting import files_behind

    return replace(files, other_inputs=[*files.other_inputs, *files_behind(extractor.examples)])


def _other_inputs(flags: dict[str, Any]) -> list[str | Path]:
    """The files and folders that the flags name, which the output must not overwrite."""
    values = [each for name in flags.keys() - _OUTPUT_FLAGS for each in as_tuple(flags[name])]
    paths = [each for each in values if isinstance(each, str | Path) and os.path.isfile(each)]  # noqa: PTH113
    # A system's name may hold a path, as in encoder:FOLDER and FILE.py:FUNCTION.
    system = flags["system"] or ""
    named = [
        flags["data"],
        flags["recipe"],
        flags["model"],
        system.partition(":")[2],
        system.rpartition(":")[0],
    ]
    return [*paths, *filter(None, named), *list_files(flags["rules"])]


def extractor_from(flags: dict[str, Any]) -> "Extractor":
    """The extractor that --run, --recipe, --data or --labels names, with the flags that were typed."""
    extractor, changes = _named(flags), typed(Recipe, flags)
    if "format" in changes:
        changes["format"] = one_format(changes["format"], extractor.recipe.format)
    if not extractor.recipe.asks_a_model and (ignored := _typed_flags_for_a_model()):
        click.echo(f"{extractor.recipe.system} asks no model, so it ignores {', '.join(ignored)}.", err=True)
    if not changes.get("intents", extractor.recipe.intents) and any(s.intent for s in extractor.examples):
        click.echo("The labelled data has intents. --intents predicts them too.", err=True)
    return replace(
        extractor,
        recipe=replace(extractor.recipe, **changes),
        rules=with_rules(extractor.rules, flags["rules"]),
        model=ModelSettings(**typed(ModelSettings, flags)).applied_to([extractor.model])[0],
        **typed(ExtractorSettings, flags),
    )


def _typed_flags_for_a_model() -> list[str]:
    declared = [
        each for kind in (Recipe, ModelSettings, ExtractorSettings) for each in settings_of(kind).values()
    ]
    # Every system's output lists the labels of --labels.
    for_a_model = [each for each in declared if each.applies_to == "prompt" and each.name != "descriptions"]
    return [each.flags[0] for each in for_a_model if was_typed(each.name)]


def _named(flags: dict[str, Any]) -> "Extractor":
    from ...server.training.settings import RECORD_NAME
    from ..extraction.extractor import Extractor
    from ..systems import for_system
    from ..systems.encoder.system import is_classifier

    run, recipe, data, model, system = (flags[name] for name in ("run", "recipe", "data", "model", "system"))
    if run and recipe:
        raise click.UsageError("--run cannot go with --recipe. Give one of them.")
    if flags["cell"] and not run:
        raise click.UsageError("--cell needs --run, the folder that holds the cell.")
    if flags["preset"] and (run or system):
        raise click.UsageError("--preset cannot go with --run or --system, which also choose the system.")
    if run:
        return Extractor.from_run(run, model=model, data=data, cell=flags["cell"], system=system)
    if model and Path(model).is_dir() and not (system or recipe or flags["url"]) and is_classifier(model):
        system, model = f"encoder:{model}", None
    corpus = load_corpus(data) if data else None
    if recipe:
        format_names(filter(None, [flags["format"]]))  # the recipe may name a format of that file
        extractor = Extractor.load(recipe)
    elif system or (corpus and flags["preset"]):
        extractor = Extractor(recipe=Recipe())
    elif corpus:
        extractor = Extractor(recipe=_default_recipe(corpus, flags))
    elif flags["rules"] and not (model or flags["descriptions"] or flags["preset"] or flags["url"]):
        extractor = Extractor(recipe=Recipe(system="rules"))
    elif flags["descriptions"] or not model or flags["url"] or Path(model, RECORD_NAME).exists():
        extractor = Extractor.zero_shot(())
    else:
        raise click.UsageError("Give --run, --recipe, --data or --labels, or a tuned model.")
    if flags["preset"]:
        kept = {name: getattr(extractor.recipe, name) for name in ("descriptions", "guidelines", "intents")}
        extractor = replace(extractor, recipe=Recipe(**preset(flags["preset"]), **kept), trained=None)
    if system:
        extractor = replace(extractor, recipe=for_system(loaded_system(system), extractor.recipe))
    if corpus:
        learning = Extractor.from_corpus(corpus, extractor.recipe, extractor.model)
        split_over = extractor.split_over if recipe else learning.split_over
        rules = learning.rules.updated(extractor.rules)
        extractor = replace(
            learning, min_confidence=extractor.min_confidence, split_over=split_over, rules=rules
        )
    return replace(extractor, model=extractor.model.named(model))


def _default_recipe(corpus: Corpus, flags: dict[str, Any]) -> Recipe:
    """For --data without a system: the best tagger, which guides a language model if a flag asks for one.

    A server that happens to be running changes nothing.
    """
    from ..systems import for_system

    tagger, changes = _best_tagger(), typed(Recipe, flags)
    if not (flags["model"] or flags["descriptions"] or _typed_flags_for_a_model()):
        recipe, description = for_system(tagger, Recipe()), tagger
    else:
        # A tagger cannot propose a label that it has never seen.
        has_new_labels = not corpus.labels.issuperset(changes.get("descriptions", ()))
        decoding = changes.get("decoding", "grounded" if has_new_labels else "guided")
        recipe = Recipe(format="value-first", retrieval="cover", decoding=decoding)
        description = f"the language model and {decoding} decoding"
        if recipe.has_guide:
            recipe = replace(recipe, guide=tagger)
            description = f"{tagger}, and the language model for the spans that {tagger} is unsure of"
    click.echo(f"Labelling with {description}. `client select` compares it with other systems.", err=True)
    return recipe


def _best_tagger() -> str:
    from ..systems.encoder.choice import missing_libraries

    return "crf" if missing_libraries() else "encoder"
