"""The share of each named corpus's gold spans that the placer puts back on their own offsets.

Each sentence's gold is listed as a reply would list it, by label and value alone: in reading order, and in
a seeded random order. All splits count.
"""

import random

import click

from slotbench.client import load_corpus
from slotbench.client.data.named import CATALOG
from slotbench.client.errors import InputError
from slotbench.grammars.placing import Placer
from slotbench.grammars.words import Mention, single_spaced


def placed_right(sentences, shuffled):
    """How many gold spans come back with their label and offsets."""
    seeded, right = random.Random(0), 0
    for sentence in sentences:
        spans = seeded.sample(sentence.spans, len(sentence.spans)) if shuffled else sentence.spans
        reply = [Mention(span.label, single_spaced(sentence.value(span))) for span in spans]
        placed = {(mention.label, place) for mention, place in Placer(sentence.text).place(reply)}
        right += sum((span.label, (span.start, span.end)) in placed for span in spans)
    return right


@click.command(help=__doc__)
@click.argument("corpora", nargs=-1)
def main(corpora):
    click.echo("| Corpus | Spans | In reading order | Shuffled |\n|---|---:|---:|---:|")
    for name in corpora or CATALOG:
        try:
            splits = load_corpus(name).splits.values()
        except InputError as error:
            click.echo(f"{name} is left out: {error}", err=True)
            continue
        sentences = [sentence for split in splits for sentence in split if sentence.spans]
        total = sum(len(sentence.spans) for sentence in sentences)
        shares = (f"{placed_right(sentences, shuffled) / total:.2%}" for shuffled in (False, True))
        click.echo(f"| `{name}` | {total:,} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
