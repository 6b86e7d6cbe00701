"""The native format."""

from ..result import Extraction
from .writer import Writer, as_json


class Output(Writer):
    def add(self, found: Extraction) -> None:
        self.put(as_json(found.to_dict()) + "\n")
