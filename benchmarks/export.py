"""An encoder in an export folder, on ONNX Runtime, beside the same encoder in an exported file, on torch.

python benchmarks/export.py

The encoder is trained on the training split first, unless it is cached. Everything is timed end to end, with
tokenizing, span decoding and confidences. The two sides take turns, and each figure is a median.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

from slotbench.client import Extractor, Recipe, load_corpus, score
from slotbench.client.retrieval.split import EvaluationSplit

_SINGLE_CALLS = 200


def seconds(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def timings(path, extractor, texts):
    command = Path(sys.executable).with_name("client"), "extract", "--recipe", path, "--no-cache"
    start = seconds(subprocess.run, command, input=texts[0].encode(), capture_output=True, check=True)
    single = median(seconds(extractor.extract, text) for text in texts[:_SINGLE_CALLS])
    return len(texts) / seconds(extractor.extract, texts), single * 1000, start


def confidences(found):
    return {
        (row, span): confidence
        for row, each in enumerate(found)
        for span, confidence in each.confidences.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="mit-restaurant")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    corpus = load_corpus(flags.data)
    test = list({each.text: each for each in corpus.splits["test"]}.values())
    texts = [each.text for each in test]
    # The same sentences as in `evaluate`, whose cached encoder is then used.
    train = EvaluationSplit(corpus, "test").pool_of(0, trained=True).sentences
    trained = Extractor(recipe=Recipe(system=f"encoder:{flags.model}"), examples=train)
    with TemporaryDirectory() as scratch:
        paths = {"torch": Path(scratch, "extractor.json"), "onnx": Path(scratch, "extractor")}
        for path in paths.values():
            trained.save(path)
        extractors = {name: Extractor.load(path) for name, path in paths.items()}
        found = {name: each.extract(texts) for name, each in extractors.items()}
        rounds = [{n: timings(paths[n], extractors[n], texts) for n in paths} for _ in range(flags.rounds)]
        size = sum(each.stat().st_size for each in paths["onnx"].rglob("*"))
    print("| Runtime | F1 | Texts a second | One text, ms | First answer, s |\n|---|---:|---:|---:|---:|")
    for name in paths:
        rate, single, start = map(median, zip(*(each[name] for each in rounds), strict=True))
        f1 = score(test, found[name], match="offsets").micro_f1
        print(f"| {name} | {f1:.2f} | {rate:,.0f} | {single:.1f} | {start:.2f} |")
    ours, theirs = confidences(found["onnx"]), confidences(found["torch"])
    moved = [abs(ours[span] - theirs[span]) for span in ours.keys() & theirs.keys()]
    same = 2 * len(moved) / (len(ours) + len(theirs))
    print(f"\nThe folder takes {size / 1e6:.0f} MB, and {same:.1%} of the spans are the same.")
    print(f"Their confidences differ by {fmean(moved):.4f} on average, and {max(moved):.3f} at most.")


if __name__ == "__main__":
    main()
