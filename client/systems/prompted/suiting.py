"""Fitting a recipe to the model and the server that it is asked of."""

from dataclasses import replace

from ...backends.backend import Backend
from ...backends.dialects import Dialect, Notation
from ...backends.handshake import ServedModel
from ...config.recipe import Recipe


def suited(recipe: Recipe, model: ServedModel) -> Recipe:
    """A tuned model is asked as it was trained, whatever format the recipe has."""
    if (tuning := model.tuning) is None:
        return recipe
    kept = ("drop_invalid", "max_tokens", "temperature", "extra_body", "sample", "votes", "confidence")
    return replace(
        Recipe(**{name: getattr(recipe, name) for name in kept}),
        format="template",
        decoding="grounded" if recipe.decoding == "guided" else recipe.decoding,
        shots=0,
        tuned=True,
        question=tuning["question"],
        wording=tuning["labels"],
        per_label=tuning["per_label"],
        retrieval_seed=tuning["seed"] if tuning["per_label"] else 0,
    )


def notation_for(recipe: Recipe, dialect: Dialect) -> Notation | None:
    """None if the recipe has no grammar, or none in a notation that this server takes."""
    possible = ["gbnf"] * (recipe.decoding != "free")
    if recipe.decoding == "grammar":
        possible += ["regex", "schema"] if recipe.loaded_format().schema_variant else ["regex"]
    return next((notation for notation in dialect.constraints if notation in possible), None)


async def obstacle(recipe: Recipe, backend: Backend) -> str | None:
    """Why this server cannot be held to the recipe's grammar. None if it can, or there is no grammar."""
    if recipe.decoding == "free":
        return None
    if (notation := notation_for(recipe, backend.bodies.model.dialect)) is None:
        return (
            "the server is known to take only a JSON schema, which serves `json` and `json-records`"
            " with `grammar` (if it is SGLang, vLLM or llama.cpp, give --dialect)"
        )
    return await backend.obstacle(notation, recipe.sampling)
