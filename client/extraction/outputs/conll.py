"""IOB2. Other fields, and spans inside other spans, go in comments."""

from ..result import Extraction
from .tokens import outermost, tokens_of
from .writer import Writer, as_text


class Output(Writer):
    def add(self, found: Extraction) -> None:
        tokens, flat = tokens_of(found), outermost(found.spans)
        tags = ["O"] * len(tokens.offsets)
        for span in flat:
            first, end = tokens.of(span)
            label = "_".join(span.label.split())
            tags[first:end] = [f"B-{label}"] + [f"I-{label}"] * (end - first - 1)
        comments = {name: value for name, value in found.own_fields().items() if value != found.text}
        comments |= found.remarks()
        if nested := sorted(set(found.spans) - set(flat)):
            comments["nested"] = [{"label": span.label, "value": found.value(span)} for span in nested]
        lines = [" ".join(f"# {name} = {as_text(value)}".split()) for name, value in comments.items()]
        lines += [f"{word}\t{tag}" for word, tag in zip(tokens.words, tags, strict=True) if word.strip()]
        self.put("".join(f"{line}\n" for line in [*lines, ""]))
