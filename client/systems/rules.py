"""`rules`: labels the matches of word lists and patterns, and learns nothing."""

from collections.abc import Iterator, Sequence

from ..errors import InputError
from .system import Plan, Segment, System, SystemSpec


class RulesAlone(System):
    batch_size = 1024

    def __init__(self, spec: SystemSpec) -> None:
        super().__init__(spec)
        names = spec.rules.names
        if not names:
            raise InputError("The system `rules` needs word lists or patterns. Give --rules.")
        # With labelled data, a rule that is not named after a label is only a feature for the CRF.
        named = [name for name in names if name in self.labels or not self.labels]
        self.direct_labels = frozenset([*named, *spec.rules.direct])
        if not self.direct_labels:
            raise InputError(
                f"The system `rules` would label nothing: none of {', '.join(names)} is a label of the data, "
                "or is listed under `direct`."
            )
        self.labels = tuple(sorted({*self.labels, *named}))

    def plans(self, segments: Sequence[Segment]) -> Iterator[Plan]:
        """The runner adds the matches, as it does for every system."""
        return (Plan([]) for _ in segments)
