"""The flags of `evaluate` and `select`, and the study that they describe."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from .flags import (
    FILE,
    MODEL_FIELDS,
    QUESTION_FLAGS,
    SERVER_FLAGS,
    adding,
    given,
    json_flag,
    json_object,
    labels_flag,
    list_flag,
    metric_flag,
)
from .read_options import overridden, read_options

if TYPE_CHECKING:
    from ..config.study import Study


study_flags = adding(
    [
        click.option("--config", type=FILE, metavar="FILE", help="A study in TOML. Flags override it."),
        click.option(
            "--data",
            multiple=True,
            metavar="NAME|PATH ...",
            help="Corpora, folders or files.  [default: demo]",
        ),
        click.option("--train", type=FILE, metavar="FILE", help="Where examples are drawn from."),
        click.option("--dev", type=FILE, metavar="FILE", help="The dev split."),
        click.option("--test", type=FILE, metavar="FILE", help="The test split."),
        click.option("--limit", type=int, metavar="N", help="Score a seeded random sample of this size."),
        click.option(
            "--seed", type=int, metavar="N", help="Of samples, splits and the bootstrap.  [default: 0]"
        ),
        click.option(
            "--model",
            "models",
            multiple=True,
            metavar="NAME ...",
            help="Hub names, folders, or names at --url.  [default: the one that is served]",
        ),
        *SERVER_FLAGS,
        list_flag("--formats", help="json, kv, xml, value-first, template.  [default: json,kv,xml]"),
        list_flag("--decoding", help="free, grammar, grounded, guided.  [default: free]"),
        list_flag("--retrieval", help="bm25, cover, random, fixed.  [default: bm25]"),
        list_flag("--preset", "presets", help="Named recipes: best."),
        click.option("--recipe", "recipes", multiple=True, type=FILE, metavar="FILE", help="A saved recipe."),
        click.option("--shots", type=int, metavar="N", help="Examples in each prompt.  [default: 10]"),
        click.option(
            "--shot-order",
            metavar="NAME",
            help="nearest-last, nearest-first, or shared to save tokens.  [default: nearest-last]",
        ),
        click.option(
            "--per-label",
            type=int,
            metavar="M",
            help="Use a seeded sample of train with M instances of each label.",
        ),
        click.option(
            "--reuse-valid",
            is_flag=True,
            help="Let a free reply that fits the grammar stand for the constrained one.",
        ),
        click.option(
            "--drop-invalid",
            is_flag=True,
            help="Drop pairs with an unknown label, or a value that is not in the sentence.",
        ),
        click.option("--template", type=FILE, metavar="FILE", help="Your own wording of the prompt."),
        labels_flag,
        *QUESTION_FLAGS,
        click.option("--max-tokens", type=int, metavar="N", help="Of a reply.  [default: 512]"),
        click.option("--temperature", type=float, help="[default: 0]"),
        click.option(
            "--extra-body", callback=json_object, metavar="JSON", help="More fields for each request."
        ),
        metric_flag,
        click.option("--out", type=FILE, metavar="DIR", help="The run folder.  [default: runs/CORPUS]"),
        click.option("--dry-run", is_flag=True, help="Count requests and tokens, and show a prompt."),
        json_flag,
        read_options,
    ]
)


def study_from(flags: dict[str, Any]) -> "Study":
    from ..config.files import load_recipe, load_study, read_text
    from ..config.labels import read_labels
    from ..config.study import Study

    changes = given(flags)
    study = load_study(changes.pop("config")) if "config" in changes else Study()
    if "template" in changes:
        changes["template"] = read_text(changes["template"])
    if "labels" in changes:
        changes["descriptions"] = read_labels(changes.pop("labels"))
    if "wording" in changes:
        changes["wording"] = read_labels(changes["wording"])
    if "recipes" in changes:
        changes["recipes"] = [load_recipe(path) for path in changes["recipes"]]
    changes["reading"] = overridden(study.reading, flags["reading"])
    for_models = {name: changes.pop(name) for name in MODEL_FIELDS if name in changes}
    if "models" in changes:
        # A model that the file names keeps its settings there.
        known = {model.name: model for model in study.all_models()}
        changes["models"] = [known.get(name, name) for name in changes["models"]]
    study = replace(study, **changes)
    return replace(study, models=[replace(model, **for_models) for model in study.all_models()])
