"""What the labelled sentences settle about a new one, and what they leave for the model to decide."""

from .lattice import Guide, guide_for
from .model import Counts

__all__ = ["Counts", "Guide", "guide_for"]
