"""Replays `client pick` with the CRF against random picking, with a corpus's own labels as the answers.

python benchmarks/picking.py --data snips conll2003 --split test --seeds 3
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np

from slotbench.client import Extractor, Recipe, load_corpus, pick

SIZES = (25, 50, 100, 150, 200, 300, 400)
RANDOM_SIZES = (100, 200, 400, 600)


def tagger(labelled):
    return Extractor(recipe=Recipe(system="crf"), examples=labelled, split_over=10_000)


def point(extractor, scored):
    """Sentences labelled, their words, and micro F1 on pairs."""

    def pairs(sentences):
        return {
            (n, s.label, each.value(s).casefold()) for n, each in enumerate(sentences) for s in each.spans
        }

    gold, found = pairs(scored), pairs(extractor.extract([each.text for each in scored]))
    words = sum(len(each.text.split()) for each in extractor.examples)
    return len(extractor.examples), words, 200 * len(gold & found) / (len(gold) + len(found))


def picked_curve(pool, scored):
    answers, labelled, extractor, curve = {each.text: each for each in pool}, [], None, []
    for size in SIZES:
        chosen = pick(list(answers), size - len(labelled), extractor, prelabel=False)
        labelled = labelled + [answers[each.text] for each in chosen]
        curve.append(point(extractor := tagger(labelled), scored))
    return curve


def random_curve(pool, scored):
    return [point(tagger(pool[:size]), scored) for size in RANDOM_SIZES]


def needed(curve, f1):
    """Sentences and words at which the curve first reaches this F1, between its points."""
    sentences, words, scores = curve.T
    best = np.maximum.accumulate(scores)
    return [np.interp(f1, best, each, left=np.nan, right=np.nan) for each in (sentences, words)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["snips", "conll2003"])
    parser.add_argument("--split", default="test")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--pool", type=int, default=3000)
    parser.add_argument("--keep", type=Path, default=Path("runs/picking.json"), help="lets it resume")
    flags = parser.parse_args()
    kept = json.loads(flags.keep.read_text()) if flags.keep.exists() else {}
    flags.keep.parent.mkdir(exist_ok=True)
    print("| Corpus | F1 | Random: sentences | words | Picked: sentences | words | Fewer sentences | words |")
    for data in flags.data:
        splits, curves = load_corpus(data).splits, {random_curve: [], picked_curve: []}
        distinct = list({each.text: each for each in splits["train"]}.values())
        for seed in range(flags.seeds):
            pool = random.Random(seed).sample(distinct, min(flags.pool, len(distinct)))
            for replay, own in curves.items():
                if (key := f"{data} {flags.split} {flags.pool} {seed} {replay.__name__}") not in kept:
                    kept[key] = replay(pool, splits[flags.split])
                    flags.keep.write_text(json.dumps(kept))
                own.append(kept[key])
        at_random, picked = (np.mean(own, axis=0) for own in curves.values())
        for sentences, words, f1 in at_random:
            fewer, fewer_words = needed(picked, f1)
            cells = [f"{each:,.0f}" for each in (sentences, words, fewer, fewer_words)]
            saved = f"{1 - fewer / sentences:.0%} | {1 - fewer_words / words:.0%}"
            print(f"| {data} | {f1:.1f} | {' | '.join(cells)} | {saved} |", flush=True)


if __name__ == "__main__":
    main()
