"""Which sentences of which cells a report of whole folders is about."""

from collections.abc import Mapping, Sequence

from .records import Cell
from .store import Store

Scope = Mapping[Cell, set[int]]
"""The sentences that each cell was asked for."""


def everything_in(stores: Sequence[Store]) -> tuple[Scope, list[str]]:
    """With notes on what is left out. A stopped command no longer counts once a later one has finished."""
    scope: dict[Cell, set[int]] = {}
    notes = []
    for store in stores:
        for cell in store.cells():
            plans = store.plans(cell)
            asked = set[int]().union(*plans)
            if len(plans) > 1 and plans[-1] <= (answered := {row for row, _ in store.answers(cell)}):
                whole = set[int]().union(*(plan for plan in plans if plan <= answered))
                if whole != asked and not cell.baseline:
                    notes.append(
                        f"{store.folder}: a command that asked for {len(asked):,} {cell.split} sentences was "
                        f"stopped, and can resume. Only the {len(whole):,} of finished commands are scored."
                    )
                asked = whole
            scope.setdefault(cell, set()).update(asked)
        notes += (f"{store.folder}: the cell {id} is skipped. {why}" for id, why in store.unreadable.items())
    return scope, notes
