"""What the labelled sentences settle about a new one, and what they leave for the model to decide."""

from .counts import Counts
from .readings import Guide, guide_for

__all__ = ["Counts", "Guide", "guide_for"]
