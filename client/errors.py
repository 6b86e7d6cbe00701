"""Failures that a user can act on. The command line shows them without a traceback."""


class SlotbenchError(Exception):
    """Either of `InputError` and `RunInterrupted`."""

    exit_code = 1


class InputError(SlotbenchError):
    """Bad usage or input: the same command will fail again."""

    exit_code = 2


class RunInterrupted(SlotbenchError):
    """The run cannot go on now. What it stored is kept, and the same command resumes it."""


def check_at_least(settings: object, **least: float) -> None:
    for name, bound in least.items():
        if (value := getattr(settings, name)) is not None and value < bound:
            raise InputError(f"{name} must be at least {bound}, not {value}.")
