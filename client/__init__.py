"""Evaluate ways of asking a model for entities or slots, choose the best, and label text with it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .corpora import ReadOptions, load_corpus, read_sentences
    from .errors import InputError, RunInterrupted, SlotbenchError
    from .evaluation import evaluate, evaluate_async
    from .extraction.extractor import Extractor
    from .extraction.result import Extraction
    from .finetuning.grids import Tuned, finetune
    from .finetuning.tuning import Tuning
    from .recipe import Recipe
    from .runs.run import Run, load_results, report
    from .scoring import score
    from .selection import select, select_async
    from .sentence import Corpus, Sentence, Span
    from .settings_files import load_recipe, load_study, load_tunings
    from .study import Model, Study
    from .usage import Prices, Usage

# Imported on first use: the command line lives in this package, and its --help must be quick.
_MODULES = {
    "corpora": ("ReadOptions", "load_corpus", "read_sentences"),
    "errors": ("InputError", "RunInterrupted", "SlotbenchError"),
    "evaluation": ("evaluate", "evaluate_async"),
    "extraction.extractor": ("Extractor",),
    "extraction.result": ("Extraction",),
    "finetuning.grids": ("Tuned", "finetune"),
    "finetuning.tuning": ("Tuning",),
    "recipe": ("Recipe",),
    "runs.run": ("Run", "load_results", "report"),
    "scoring": ("score",),
    "selection": ("select", "select_async"),
    "sentence": ("Corpus", "Sentence", "Span"),
    "settings_files": ("load_recipe", "load_study", "load_tunings"),
    "study": ("Model", "Study"),
    "usage": ("Prices", "Usage"),
}

__all__ = [
    "Corpus", "Extraction", "Extractor", "InputError", "Model", "Prices", "ReadOptions", "Recipe", "Run",
    "RunInterrupted", "Sentence", "SlotbenchError", "Span", "Study", "Tuned", "Tuning", "Usage", "evaluate",
    "evaluate_async", "finetune", "load_corpus", "load_recipe", "load_results", "load_study", "load_tunings",
    "read_sentences", "report", "score", "select", "select_async",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
