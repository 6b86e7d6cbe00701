"""Writes python.md from the source. What that page lists is the public API."""

import ast
import inspect
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin

from slotbench.client.settings import Settings, settings_of

INTRODUCTION = """# Python reference

This page lists the public Python API, which keeps working in later releases. Every other name, method and
module is private. A class's fields are also its constructor's arguments: pass them by keyword.

For examples, see [evaluating](evaluating.md), [selecting](selecting.md), [extracting](extracting.md) and
[the report](report.md)."""
PACKAGES = ("client", "analysis", "server", "grammars")
# Other methods without an underscore are for the package's own modules.
METHODS = {
    "Distilled": "lines to_dict",
    "Extraction": "value to_dict",
    "Extractor": "from_run from_corpus zero_shot load save extract extract_async stream close",
    "Format": "render parse is_valid",
    "Recipe": "id",
    "Recommendation": "lines",
    "Regression": "failed summary tables to_dict",
    "Report": "complete recommendations verdicts notes tables main_tables export write_html to_dict",
    "Run": "complete to_dict",
    "RunningServer": "holds wait",
    "Score": "tables to_dict",
    "Selection": "winner tie cheapest summary to_dict",
    "Sentence": "value",
    "Tuned": "to_dict",
    "Usage": "to_dict",
}


def definition(thing) -> ast.AST:
    return ast.parse(inspect.getsource(thing)).body[0]


def described(code: str, text: str | None) -> str:
    return f"`{code}`" + (f": {' '.join(text.split())}" if text else "")


def function_line(node) -> str:
    decorators = set(map(ast.unparse, node.decorator_list))
    if decorators & {"property", "cached_property"}:
        return described(f"{node.name}: {ast.unparse(node.returns)}", ast.get_docstring(node))
    node.args.args = [each for each in node.args.args if each.arg not in ("self", "cls")]
    kind = "async " * isinstance(node, ast.AsyncFunctionDef) + "classmethod " * ("classmethod" in decorators)
    signature = f"{kind}{node.name}({ast.unparse(node.args)}) -> {ast.unparse(node.returns)}"
    return described(signature, ast.get_docstring(node))


def field_line(kind: type, node: ast.AnnAssign, following: ast.AST | None) -> str:
    code = f"{node.target.id}: {ast.unparse(node.annotation)}"
    default = inspect.signature(kind).parameters[node.target.id].default
    if default is not inspect.Parameter.empty:
        code += f" = {default!r}".replace("<factory>", "...")
    note = following.value.value if isinstance(following, ast.Expr) else ""
    return described(code, f"{declared_help(kind, node.target.id)} {note}".strip())


def declared_help(kind: type, name: str) -> str:
    if not issubclass(kind, Settings):
        return ""
    setting = settings_of(kind)[name]
    choices = f" Choices: {', '.join(f'`{each}`' for each in setting.choices)}."
    default = f" Default: {setting.default_text}." * bool(setting.default_text)
    return setting.help + choices * bool(setting.choices and not setting.explains_choices) + default


def class_lines(kind: type) -> list[str]:
    has_fields = is_dataclass(kind) or issubclass(kind, tuple)
    lines = []
    for body in (definition(base).body for base in kind.__mro__[::-1] if "slotbench" in base.__module__):
        for node, following in zip(body, [*body[1:], None], strict=True):
            if has_fields and isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
                lines.append(field_line(kind, node, following))
            elif getattr(node, "name", None) in METHODS.get(kind.__name__, "").split():
                lines += [function_line(node)] * ("overload" not in map(ast.unparse, node.decorator_list))
    return lines


def entry(name: str, thing) -> str:
    if inspect.isclass(thing):
        about = " ".join((ast.get_docstring(definition(thing)) or "").split())
        return "\n\n".join(filter(None, [about, "\n".join(f"- {line}" for line in class_lines(thing))]))
    if inspect.isfunction(thing):
        return function_line(definition(thing))
    choices = get_args(thing) if get_origin(thing) is Literal else thing
    return f"{'By name' if name.isupper() else 'One of'}: {', '.join(f'`{each}`' for each in choices)}."


def reference() -> str:
    sections = [INTRODUCTION]
    for package in (import_module(f"slotbench.{name}") for name in PACKAGES):
        sections.append(f"## {package.__name__}\n\n{package.__doc__}")
        sections += [f"### {name}\n\n{entry(name, getattr(package, name))}" for name in package.__all__]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(reference())
