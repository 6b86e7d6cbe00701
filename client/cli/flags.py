"""Flags, made from the declarations of settings, and --help in sections."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from ..settings import OUTPUT, SECTIONS, Setting, as_tuple, settings_of
from .values import HINTS, READERS

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
FILE = click.Path(path_type=Path)
_MAIN_SECTION = "Main options"
_LONGEST_METAVAR = 24


class Flag(click.Option):
    def __init__(self, *arguments: Any, section: str, spaced: bool = False, **details: Any) -> None:
        super().__init__(*arguments, **details)
        self.section = section
        self.spaced = spaced


class Command(click.Command):
    """Its help starts with the flags named in `main`, and has the rest by section."""

    def __init__(self, *arguments: Any, main: str, **details: Any) -> None:
        super().__init__(*arguments, **details)
        self.flags = {name: each for each in self.params if isinstance(each, Flag) for name in each.opts}
        self.main_flags = [self.flags[name] for name in main.split()]

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[click.Parameter]] = {_MAIN_SECTION: [*self.main_flags]}
        sections |= {title: [] for title in SECTIONS}
        for each in self.get_params(context):
            if isinstance(each, click.Option) and each not in self.main_flags:
                sections[each.section if isinstance(each, Flag) else OUTPUT].append(each)
        for title, flags in sections.items():
            if rows := [row for each in flags if (row := each.get_help_record(context))]:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        counts = Counter(self.flags.get(word.partition("=")[0]) for word in args)
        for each, count in counts.items():
            if each and count > 1 and not (each.multiple or each.is_flag):
                click.echo(f"{each.opts[0]} takes one value, so only the last is used.", err=True)
        return super().parse_args(context, self._with_flags_repeated(args))

    def _with_flags_repeated(self, words: Sequence[str]) -> list[str]:
        """Reads `--data atis snips` as `--data atis --data snips`."""
        repeated: list[str] = []
        current = None
        for word in words:
            if word.startswith("-"):
                current = word if word in self.flags and self.flags[word].spaced else None
            elif current and repeated[-1] != current:
                repeated.append(current)
            repeated.append(word)
        return repeated


def command(main: str) -> Callable[[Callable[..., Any]], Command]:
    return click.command(cls=Command, main=main)


def flag(*names: str, section: str, help: str, **details: Any) -> Decorator:
    """A flag that only the command line has, such as --json."""
    return click.option(*names, cls=Flag, section=section, help=help, **details)


def flags_of(kind: type, *names: str, omit: Collection[str] = (), overrides: bool = False) -> Decorator:
    """The flags of a dataclass's settings, or of those named. Each reaches the command by its field's name.

    A flag that `overrides` a stored value shows no default.
    """
    declared = settings_of(kind)
    chosen = [declared[name] for name in names or declared if declared[name].section and name not in omit]
    return together(*(_flag_of(each, overrides) for each in chosen))


def together(*flags: Decorator) -> Decorator:
    def add(function: Callable[..., Any]) -> Callable[..., Any]:
        for each in reversed(flags):
            function = each(function)
        return function

    return add


def was_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE


def typed(kind: type, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of `kind` that the user typed. A file, a preset or the default decides the others."""
    values = {}
    for name, declared in settings_of(kind).items():
        if declared.section and name in flags and was_typed(name):
            try:
                values[name] = READERS[name](flags[name]) if name in READERS else flags[name]
            except ValueError as error:
                raise InputError(f"{declared.flags[0]}: {error}.") from None
    return values


json_flag = flag(
    "--json", "as_json", section=OUTPUT, is_flag=True, help="Print the result as one JSON object."
)


def _flag_of(setting: Setting, overrides: bool) -> Decorator:
    assert setting.section
    make = partial(flag, section=setting.section, help=_help(setting, overrides))
    if setting.type is bool:
        # Only the first spelling is listed. The second undoes `true` in a file.
        off = click.option(f"--no-{setting.flags[0][2:]}", setting.name, flag_value=False, hidden=True)
        return together(make(*setting.flags, setting.name, is_flag=True), off)
    make = partial(make, *setting.flags, setting.name, metavar=_metavar(setting))
    if setting.several in ("spaces", "repeated"):
        return make(multiple=True, spaced=setting.several == "spaces")
    if setting.takes_list:
        return make(multiple=True, callback=lambda _, __, texts: _list_value(setting, texts))
    return make(callback=lambda _, __, text: setting.default if text is None else _value(setting, text))


def _list_value(setting: Setting, texts: Sequence[str]) -> list[Any]:
    parts = [part for text in texts if text.strip(", ") for part in text.strip(", ").split(",")]
    return [_value(setting, part.strip()) for part in parts]


def _value(setting: Setting, text: str) -> Any:
    value: Any = text
    if setting.value_types in ({int}, {float}, {Path}) and text not in setting.words:
        [convert] = setting.value_types
        try:
            value = convert(text)
        except ValueError:
            expected = ", or ".join(["a whole number" if convert is int else "a number", *setting.words])
            raise click.BadParameter(f"expected {expected}, not {text!r}") from None
    setting.check(value)
    return value


def _metavar(setting: Setting) -> str:
    if _choices_fit_metavar(setting):
        return "|".join(setting.words)
    by_type = [(int, "N"), (float, "X"), (Path, "FILE"), (str, "NAME")]
    one = setting.metavar or next((name for kind, name in by_type if kind in setting.value_types), "NAME")
    if not setting.takes_only_words:
        one = "|".join([one, *setting.words])
    if setting.several:
        return f"{one} ..." if setting.several == "spaces" else one
    return f"{one},..." if setting.takes_list else one


def _choices_fit_metavar(setting: Setting) -> bool:
    is_short = len("|".join(setting.words)) <= _LONGEST_METAVAR
    return setting.takes_only_words and is_short and not setting.takes_list


def _help(setting: Setting, overrides: bool) -> str:
    sentences = [setting.help]
    if setting.takes_only_words and not (setting.explains_choices or _choices_fit_metavar(setting)):
        sentences.append(f"Choices: {', '.join(setting.words)}.")
    if setting.name in HINTS:
        sentences.append(HINTS[setting.name])
    if setting.several == "repeated":
        sentences.append("May be repeated.")
    is_off = setting.default is False or setting.default in (None, {})
    default = setting.default_text or ("" if is_off else ",".join(map(str, as_tuple(setting.default))))
    if default and not overrides:
        sentences.append(f" [default: {default}]")
    return " ".join(sentences)
