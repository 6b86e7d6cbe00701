"""Fine-tuned T5 beside the figures of Kondragunta et al., and chat models with LoRA."""

from figures import find, floor_of, gain, markdown, matching, score, value


def tuned() -> str:
    # The published figures are t5-base's, from Tables 1 and 3 of Kondragunta et al.
    models = [
        ("t5-base-restaurant", "free", "t5-base", 51.3),
        ("t5-base-restaurant", "grounded", "t5-base", 51.3),
        ("t5-small-restaurant", "grounded", "t5-small", 51.3),
        ("t5-small-restaurant-1to1", "grounded", "t5-small, `--negatives 1:1`", 18.3),
        ("t5-small-transfer", "grounded", "t5-small, from part of CoNLL-2003", 59.0),
        ("t5-small-movie", "grounded", "t5-small", 52.1),
    ]
    rows = []
    for model, decoding, name, paper in models:
        cell = find(model=model, decoding=decoding, split="test")
        corpus = f"`{cell.about['data']}` ({len(cell.tally):,})"
        rows.append([corpus, name, decoding, score(cell.tally), f"{value(floor_of(cell)):.1f}", paper])
    return markdown(["Whole test set", "Model", "Decoding", "F1", "Copying", "The paper's t5-base"], rows, 3)


def by_decoding(model: str) -> dict:
    return {cell.about["decoding"]: cell.tally for cell in matching(run="lora", model=model)}


def adapters() -> str:
    rows = []
    for name, model, size in (("4,000, 2 epochs", "lora-4000", 4000), ("All, 1 epoch", "lora-all", None)):
        ours = by_decoding(model)
        free, grounded = ours["free"], ours["grounded"]
        crf = find(run="lora", system="crf", train_size=size).tally.on(grounded.sentences)
        rows.append([name, score(free), score(grounded), f"{value(crf):.1f}", gain(grounded, crf)])
    return markdown(["Training sentences", "Free", "Grounded", "CRF", "Grounded minus CRF"], rows)


def adapter_formats() -> str:
    rows, kv = [], by_decoding("lora-kv")["free"]
    for format in ("kv", "json", "xml", "inline"):
        ours = by_decoding(f"lora-{format}")
        free = ours["free"]
        constrained = (gain(ours[decoding], free) for decoding in ("grammar", "grounded"))
        rows.append([f"`{format}`", score(free), gain(free, kv) * (format != "kv"), *constrained])
    return markdown(["Format", "Free", "Minus `kv`", "Gain of `grammar`", "Gain of `grounded`"], rows)
