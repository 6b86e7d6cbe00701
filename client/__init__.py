"""Evaluate extractors of entities or slots, choose the best, and label text with it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .config.files import load_recipe, load_study, load_tunings
    from .config.recipe import Recipe
    from .config.study import Study
    from .config.tuning import Tuning
    from .core import Corpus, Sentence, Span
    from .data import ReadOptions, load_corpus, read_sentences
    from .data.rule_files import read_rules
    from .errors import InputError, RunInterrupted, SlotbenchError
    from .extraction.extractor import Extractor
    from .extraction.result import Extraction
    from .llm.model import Model
    from .llm.usage import Prices, Usage
    from .rules import Rules
    from .runs.run import Run, load_results, report
    from .workflows.distill import Distilled, distill
    from .workflows.evaluate import evaluate, evaluate_async
    from .workflows.finetune import Tuned, finetune
    from .workflows.pick import pick
    from .workflows.score import score
    from .workflows.select import select, select_async

# Imported on first use: the command line lives in this package, and its --help must be quick.
_MODULES = {
    "data": ("ReadOptions", "load_corpus", "read_sentences"),
    "data.rule_files": ("read_rules",),
    "rules": ("Rules",),
    "errors": ("InputError", "RunInterrupted", "SlotbenchError"),
    "workflows.distill": ("Distilled", "distill"),
    "workflows.evaluate": ("evaluate", "evaluate_async"),
    "extraction.extractor": ("Extractor",),
    "extraction.result": ("Extraction",),
    "workflows.finetune": ("Tuned", "finetune"),
    "config.tuning": ("Tuning",),
    "config.recipe": ("Recipe",),
    "runs.run": ("Run", "load_results", "report"),
    "workflows.pick": ("pick",),
    "workflows.score": ("score",),
    "workflows.select": ("select", "select_async"),
    "core": ("Corpus", "Sentence", "Span"),
    "config.files": ("load_recipe", "load_study", "load_tunings"),
    "llm.model": ("Model",),
    "config.study": ("Study",),
    "llm.usage": ("Prices", "Usage"),
}

__all__ = [
    "Corpus", "Distilled", "Extraction", "Extractor", "InputError", "Model", "Prices",
    "ReadOptions", "Recipe", "Rules", "Run", "RunInterrupted", "Sentence", "SlotbenchError", "Span", "Study",
    "Tuned", "Tuning", "Usage", "distill", "evaluate", "evaluate_async", "finetune", "load_corpus",
    "load_recipe", "load_results", "load_study", "load_tunings", "pick", "read_rules", "read_sentences",
    "report", "score", "select", "select_async",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
