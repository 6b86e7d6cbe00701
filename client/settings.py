"""How a setting is declared: once, as a dataclass field.

    shots: int = setting(10, "The number of examples in each prompt.", PROMPTS, minimum=0)

Validation, the flag (cli/flags.py), the TOML key (config/files.py) and the references follow from that line.
A plain field has a TOML key and no flag.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set, ValuesView
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cache, cached_property
from numbers import Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from .errors import InputError

T = TypeVar("T")

# The sections of --help, in their order.
SECTIONS = (
    DATA := "Data",
    SYSTEMS := "Systems",
    PROMPTS := "Prompts and decoding",
    TRAINING := "Training",
    MODELS := "Models and servers",
    SCORING := "Scoring",
    SERVICE := "HTTP service",
    READING := "Reading files",
    OUTPUT := "Output",
)
Scope = Literal["all", "training", "retrieval", "prompt"]
"""The systems that a setting applies to. Each group contains the next: all of them, those that learn from
labelled sentences, those that retrieve examples for each text, and the one that prompts a language model."""


@dataclass(frozen=True)
class Setting:
    help: str
    section: str | None = None
    """The section of --help that shows it. A setting without a section has no flag."""
    applies_to: Scope = "all"
    only_if: Callable[[Any], bool] | None = None
    """Says whether the setting affects a given recipe. If not, the setting stays out of that recipe's id."""
    choices: Sequence[str] = ()
    minimum: float | None = None
    maximum: float | None = None
    flag: str | None = None
    """Its spellings, separated by spaces, if not the field's name with hyphens."""
    metavar: str | None = None
    several: Literal["spaces", "repeated"] | None = None
    """How the flag takes several values. By default, a list is separated by commas."""
    default_text: str | None = None
    """Shown in place of the default, where that is decided later."""

    # From the field.
    name: str = ""
    type: Any = None
    default: Any = None

    @property
    def flags(self) -> list[str]:
        return (self.flag or f"--{self.name.replace('_', '-')}").split()

    @cached_property
    def takes_list(self) -> bool:
        return any(map(_is_list, _alternatives(self.type)))

    @cached_property
    def is_list(self) -> bool:
        """Whether its type is only a list, so that a lone value must be put into one."""
        return _is_list(self.type)

    @cached_property
    def value_types(self) -> set[Any]:
        """The types of a single value, leaving out None and literals."""
        return {each for each in _value_types(self.type) if get_origin(each) is not Literal} - {NoneType}

    @cached_property
    def words(self) -> Sequence[str]:
        """Its choices, or the words that it takes besides numbers, such as `auto`."""
        literals = (each for each in _value_types(self.type) if get_origin(each) is Literal)
        return self.choices or list(dict.fromkeys(word for each in literals for word in get_args(each)))

    @cached_property
    def takes_only_words(self) -> bool:
        return bool(self.words) and self.value_types <= {str}

    @property
    def explains_choices(self) -> bool:
        """Whether its help names every choice, so that they need not be listed again."""
        return all(f"`{word}`" in self.help for word in self.words)

    def check(self, value: Any) -> None:
        if value is None or (isinstance(value, str) and value in self.words):
            return
        if self.takes_only_words:
            noun = self.flags[0].removeprefix("--").replace("-", " ")
            raise InputError(f"Unknown {noun} {value!r}. Choose from {', '.join(self.words)}.")
        if self.minimum is None:
            return
        low, high = self.minimum, self.maximum
        if not (isinstance(value, Real) and low <= float(value) <= (float("inf") if high is None else high)):
            bounds = f"at least {low}" if high is None else f"from {low} to {high}"
            raise InputError(f"{self.name} must be {', or '.join([bounds, *self.words])}, not {value!r}.")


def setting(default: T, help: str, section: str | None = None, *, secret: bool = False, **details: Any) -> T:
    """A dataclass field. `details` are those of `Setting`. A secret is left out of the `repr`."""
    return _field(default, Setting(help, section, **details), shown=not secret)  # type: ignore[no-any-return]


def same_as(owner: type, name: str, default: Any = MISSING, **changes: Any) -> Any:
    """A field that overrides a setting of `owner`, and shares its declaration. See `Settings.given`."""
    [original] = (each for each in fields(owner) if each.name == name)
    declared = settings_of(owner)[name]
    if default is MISSING:
        default = not_given(declared.default)
    return _field(default, replace(declared, **changes), shown=original.repr)


def not_given(default: T) -> T:
    """Marks a default, so that `Settings.given` can tell it from the same value given by a user."""
    marker = _NOT_GIVEN.get(type(default))
    return marker(default) if marker else default


@cache
def settings_of(kind: type) -> Mapping[str, Setting]:
    """Each field of a dataclass, by name."""
    return {
        each.name: replace(
            each.metadata.get("setting", Setting("")),
            name=each.name,
            type=each.type,
            default=each.default if each.default_factory is MISSING else each.default_factory(),
        )
        for each in fields(kind)
    }


@dataclass(frozen=True)
class Settings:
    """A dataclass that checks its fields against their declarations."""

    def __post_init__(self) -> None:
        kind: type = type(self)
        for each in _checked_settings(kind):
            values = as_tuple(getattr(self, each.name)) if each.takes_list else (getattr(self, each.name),)
            if each.is_list:
                object.__setattr__(self, each.name, values)
            for value in values:
                each.check(value)

    def given(self, name: str) -> bool:
        """Whether a field made with `same_as` or `not_given` was set, even to its default."""
        kind: type = type(self)
        value, default = getattr(self, name), settings_of(kind)[name].default
        if isinstance(default, _NotGiven):
            return not isinstance(value, _NotGiven)
        return bool(value != default)


def as_tuple(given: object) -> tuple[Any, ...]:
    """A lone value may stand for a list of one."""
    return tuple(given) if isinstance(given, list | tuple | range | Set | ValuesView | Iterator) else (given,)


class _NotGiven:
    """Marks a default. The mark is on the value since `dataclasses.replace` passes on every field alike.

    None, False and an empty mapping need no mark: they mean "off", and no preset turns such a setting on.
    """


class _DefaultInt(_NotGiven, int): ...


class _DefaultFloat(_NotGiven, float): ...


class _DefaultStr(_NotGiven, str): ...


_NOT_GIVEN: dict[type, type] = {int: _DefaultInt, float: _DefaultFloat, str: _DefaultStr}


def _field(default: Any, declared: Setting, shown: bool) -> Any:
    if isinstance(default, dict):
        return field(default_factory=default.copy, repr=shown, metadata={"setting": declared})
    return field(default=default, repr=shown, metadata={"setting": declared})


@cache
def _checked_settings(kind: type) -> list[Setting]:
    declared = (each for each in settings_of(kind).values() if each.help)
    return [each for each in declared if each.is_list or each.words or each.minimum is not None]


def _alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _is_list(kind: Any) -> bool:
    return get_origin(kind) in (Sequence, tuple)


def _value_types(kind: Any) -> Iterator[Any]:
    for each in _alternatives(kind):
        yield from _value_types(get_args(each)[0]) if _is_list(each) else [each]
