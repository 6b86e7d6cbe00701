"""Train spaCy's default CPU pipeline, and label a test split with it, for `--predictions`.

Run it where spaCy is installed. The folder holds train.jsonl, dev.jsonl and test.jsonl, from `client data`.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import spacy
from spacy.tokens import DocBin


def records(path):
    return list(map(json.loads, path.read_text().splitlines()))


def train(folder):
    blank = spacy.blank("en")
    for split in ("train", "dev"):
        docs = DocBin()
        for record in records(folder / f"{split}.jsonl"):
            doc = blank(record["text"])
            doc.ents = spacy.util.filter_spans(
                doc.char_span(each["start"], each["end"], each["label"], alignment_mode="expand")
                for each in record["spans"]
            )
            docs.add(doc)
        docs.to_disk(folder / f"{split}.spacy")
    for command in (
        "init config config.cfg --force --lang en --pipeline ner --optimize efficiency",
        "train config.cfg --output . --paths.train train.spacy --paths.dev dev.spacy",
    ):
        subprocess.run([sys.executable, "-m", "spacy", *command.split()], cwd=folder, check=True)


def label(folder):
    pipeline = spacy.load(folder / "model-best")
    texts = [record["text"] for record in records(folder / "test.jsonl")]
    began = time.perf_counter()
    docs = list(pipeline.pipe(texts))
    print(f"spaCy {spacy.__version__}: {len(texts) / (time.perf_counter() - began):,.0f} sentences a second")
    with (folder / "predictions.jsonl").open("w") as file:
        for doc in docs:
            spans = [
                {"start": each.start_char, "end": each.end_char, "label": each.label_} for each in doc.ents
            ]
            print(json.dumps({"text": doc.text, "spans": spans}), file=file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["train", "label"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    {"train": train, "label": label}[arguments.step](arguments.folder)
