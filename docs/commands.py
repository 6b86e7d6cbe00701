"""Writes commands.md from the commands' own help."""

from pathlib import Path

import click

from slotbench.client.cli import main as client
from slotbench.server.cli import main as serve_sh


def reference() -> str:
    commands = {"serve.sh": serve_sh, **{f"client {name}": each for name, each in client.commands.items()}}
    sections = ["# Commands\n\nThis page shows the `--help` of every command."]
    for name, command in commands.items():
        context = click.Context(command, info_name=name, terminal_width=110, **command.context_settings)
        sections.append(f"## {name}\n\n```\n{command.get_help(context)}\n```")
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(reference())
