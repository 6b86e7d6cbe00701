"""Failures that a user can act on. The command line shows them without a traceback."""


class SlotbenchError(Exception):
    """The base class of `InputError` and `RunInterrupted`."""

    exit_code = 1


class InputError(SlotbenchError):
    """Bad usage or input. Repeating the same call fails again."""

    exit_code = 2


class RunInterrupted(SlotbenchError):
    """The run stopped before it finished. Its results so far are stored, and the same call resumes it."""


def check_at_least(settings: object, **minimums: float) -> None:
    for name, bound in minimums.items():
        if (value := getattr(settings, name)) is not None and value < bound:
            raise InputError(f"{name} must be at least {bound}, not {value}.")
