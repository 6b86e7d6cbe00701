"""Adapting a recipe to a fine-tuned model, and to the grammars that a server supports."""

from collections.abc import Sequence
from dataclasses import replace

from ...config.recipe import DECODINGS, Recipe
from ...errors import InputError
from ...llm.backend import Backend
from ...llm.dialects import Dialect, Notation
from ...llm.handshake import ServedModel
from ...llm.requests import RequestBuilder

_ONLY_A_SCHEMA = (
    "the server seems to take only a JSON schema, so it supports only `grammar` decoding of the formats"
    " `json` and `json-records` (if it is SGLang, vLLM or llama.cpp, give --dialect)"
)


def adapt_to_model(recipe: Recipe, model: ServedModel) -> Recipe:
    """A tuned model is prompted in the format that it was trained on, whatever the recipe's format."""
    if (tuning := model.tuning) is None:
        return recipe
    kept = ["drop_invalid", "max_tokens", "temperature", "extra_body", "sample", "votes", "confidence"]
    if recipe.intents and not tuning.get("intents"):
        raise InputError(
            f"{model.name} was tuned without intents. Leave out --intents, "
            "or tune a chat model or an encoder with `client finetune --intents`."
        )
    taught = Recipe(format=tuning.get("reply_format", "template"), format_file=tuning.get("format_file"))
    format = taught.loaded_format()
    # If the format does not support the decoding, use the next weaker one.
    decoding = [
        each for each in DECODINGS[: DECODINGS.index(recipe.decoding) + 1] if each in format.decodings
    ][-1]
    if decoding == recipe.decoding and not format.per_label:
        kept += ("reuse_valid", "guide", "guide_threshold", "cascade")
    is_sample = tuning["per_label"] or tuning.get("train_size")
    return replace(
        taught,
        **{name: getattr(recipe, name) for name in kept},
        decoding=decoding,
        shots=0,
        tuned=True,
        intents=bool(tuning.get("intents")),
        template=tuning.get("instruction"),
        question=tuning["question"],
        wording=tuning["labels"],
        per_label=tuning["per_label"],
        train_size=tuning.get("train_size"),
        retrieval_seed=tuning["seed"] if is_sample else 0,
    )


def notations_for(recipe: Recipe, builder: RequestBuilder) -> list[Notation]:
    """The notations in which this server may accept the recipe's grammar, the cheapest first."""
    return [
        each for each in _known_notations(recipe, builder.model.dialect) if each not in builder.unenforced
    ]


async def unsupported_reason(recipe: Recipe, backend: Backend) -> str | None:
    """Why this server cannot enforce the recipe's grammar. None if it can, or there is no grammar."""
    if recipe.decoding == "free":
        return None
    reasons = []
    for notation in _known_notations(recipe, backend.builder.model.dialect):
        if (reason := await backend.unsupported_reason(notation, recipe.sampling)) is None:
            return None
        reasons.append(reason)
    return next(iter(reasons), _ONLY_A_SCHEMA)


async def fallback_recipe(recipe: Recipe, backend: Backend, reason: str) -> tuple[Recipe, str]:
    """The recipe with the strongest constraint that the server has, and a note that says so."""
    weaker = recipe.weakened("grammar")
    if "grammar" not in recipe.loaded_format().decodings or await unsupported_reason(weaker, backend):
        weaker = recipe.weakened("free")
    note = (
        f"{recipe.format} {recipe.decoding} cannot run, because {reason}. "
        f"So {weaker.decoding} decoding stands in for it, and invalid spans are dropped."
    )
    if weaker.cascade:
        note += f" {recipe.guide} still answers the sentences that it is sure of."
    return weaker, note


def _known_notations(recipe: Recipe, dialect: Dialect) -> Sequence[Notation]:
    if recipe.decoding == "grammar":
        has_schema = recipe.loaded_format().schema_variant is not None
        return [each for each in dialect.corpus_notations if each != "schema" or has_schema]
    return () if recipe.decoding == "free" else dialect.sentence_notations
