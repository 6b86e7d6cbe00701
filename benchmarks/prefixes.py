"""Count the prompt tokens that a server must compute on a whole test split, in each order of the examples.

It needs only the tokenizer, and takes a prefix cache that never evicts.
"""

from itertools import pairwise

import click
from transformers import AutoTokenizer

from slotbench.client import Recipe, load_corpus
from slotbench.client.examples.target import Target
from slotbench.client.systems.prompted.prompts import Prompter
from slotbench.grammars import FORMATS


def shared_length(left, right):
    return next((at for at, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), len(left))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("corpora", nargs=-1, required=True)
@click.option("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
def main(corpora, model):
    tokenizer = AutoTokenizer.from_pretrained(model)
    for name in corpora:
        target = Target(load_corpus(name), "test", 0)
        texts = [sentence.text for sentence in target.sentences]
        usual = [target.pool.examples(text, Recipe()) for text in texts]
        shared = target.pool.in_shared_order(tuple(texts), Recipe())
        for order, examples in (("nearest-last", usual), ("shared", [shared[text] for text in texts])):
            prompter = Prompter(
                Recipe(shot_order=order), FORMATS["kv"], target.pool.labels, target.corpus.task
            )
            chats = [prompter.prompts(*pair)[0] for pair in zip(texts, examples, strict=True)]
            prompts = sorted(tokenizer.apply_chat_template(chats, add_generation_prompt=True).input_ids)
            total = sum(map(len, prompts))
            fresh = total - sum(shared_length(*pair) for pair in pairwise(prompts))
            click.echo(f"{name}, {order}: {total / len(texts):.0f} tokens, {fresh / len(texts):.0f} computed")


if __name__ == "__main__":
    main()
