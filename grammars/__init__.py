"""Output formats: how mentions are written, read back, and enforced by a grammar."""

from .control_tokens import escape_control_tokens as escape_control_tokens
from .format import Format
from .grounded import grounded_grammar
from .reasoning import split_reasoning
from .registry import FORMATS, load_formats
from .registry import reply_format as reply_format
from .syntax import Grammar, syntax_grammar
from .words import Mention

__all__ = [
    "FORMATS",
    "Format",
    "Grammar",
    "Mention",
    "grounded_grammar",
    "load_formats",
    "split_reasoning",
    "syntax_grammar",
]
