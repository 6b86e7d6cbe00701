"""The trained taggers: alone, as guides, with few labels, and distilled."""

from statistics import mean

from counts import Counted
from figures import FOUR_CORPORA, by_columns, find, gain, markdown, matching, score, value


def tagger(data: str, name: str) -> Counted:
    return find(run="taggers", data=data, name=name)


def heading(cell: Counted) -> str:
    return f"`{cell.about['data']}` ({len(cell.tally):,})"


def taggers() -> str:
    columns = {}
    for data in (*FOUR_CORPORA, "bc5cdr"):
        small_run, base_run = ("bc5cdr", "bc5cdr") if data == "bc5cdr" else ("taggers", "base")
        crf = find(run=small_run, data=data, name="crf")
        small = matching(run=small_run, data=data, name="encoder")
        base = [
            cell for cell in matching(run=base_run, data=data) if cell.about["name"].startswith("encoder:")
        ]
        largest = [*small, *base][-1]
        columns[heading(crf)] = {
            "`crf`": score(crf.tally),
            "The small encoder": score(small[0].tally) if small else "not run",
            "The base-size encoder": score(base[0].tally) if base else "not run",
            "The largest encoder's gain over `crf`": gain(largest.tally, crf.tally),
            "AUROC of confidence: `crf`": f"{crf.about['confidence_auroc']:.2f}",
            "AUROC of confidence: the largest encoder": f"{largest.about['confidence_auroc']:.2f}",
        }
    return by_columns("Whole test set", columns)


def others() -> str:
    cells = {"spaCy's default CPU pipeline": tagger("snips", "spacy")}
    cells["`encoder:dslim/bert-base-NER`"] = tagger("conll2003", "encoder:dslim/bert-base-NER")
    rows = [
        [name, heading(cell), score(cell.tally)]
        + [gain(cell.tally, tagger(cell.about["data"], ours).tally) for ours in ("crf", "encoder")]
        for name, cell in cells.items()
    ]
    return markdown(["System", "Whole test set", "F1", "Over `crf`", "Over the small encoder"], rows, 2)


def mean_of_draws(cells: list[Counted]) -> str:
    if not (draws := [value(cell.tally) for cell in cells]):
        return "not run"
    return f"{mean(draws):.1f}" + f" ({min(draws):.1f} to {max(draws):.1f})" * (len(draws) > 1)


def few() -> str:
    columns = {}
    for data in ("mit-restaurant", "mit-movie"):
        crf, encoder = (matching(run="few", data=data, system=system) for system in ("crf", "encoder"))
        columns[heading(encoder[0])] = {
            "`crf`": mean_of_draws(crf),
            "`encoder`": mean_of_draws(encoder),
        }
    return by_columns("Whole test set, 10 a label", columns)


def encoders() -> str:
    corpora = ("mit-restaurant", "conll2003")
    scores = {
        (cell.about["name"].split()[0], cell.about["data"]): score(cell.tally)
        for cell in matching(run="encoders")
    }
    rows = [
        [f"`{name}`", *(scores.get((name, data), "not run") for data in corpora)]
        for name in sorted({name for name, _ in scores})
    ]
    return markdown(["500 dev sentences, 10 a label", *(f"`{data}`" for data in corpora)], rows)


def curve() -> str:
    names = {"copy": "`copy`", "prompt": "The model", "crf": "`crf`", "encoder": "The small encoder"}
    columns: dict[str, dict[str, str]] = {}
    for size in sorted({cell.about["train_size"] for cell in matching(run="curve")}):
        for system, name in names.items():
            draws = matching(run="curve", system=system, train_size=size)
            columns.setdefault(f"{size:,}", {})[name] = mean_of_draws(draws)
        if matching(run="curve-base"):
            draws = matching(run="curve-base", train_size=size)
            columns[f"{size:,}"]["The base-size encoder"] = mean_of_draws(draws)
    return by_columns("Labelled sentences", columns)


def distilled() -> str:
    def cell_of(name: str) -> Counted:
        return find(run="students", split="test", name=name)

    small, base = (f"encoder:sentence-transformers/all-{name}" for name in ("MiniLM-L6-v2", "mpnet-base-v2"))
    teacher = cell_of(f"{base} per-label=10")
    cells = {
        "The teacher: MPNet": teacher,
        "MiniLM, on the gold sentences alone": cell_of(f"{small} per-label=10"),
        "MiniLM, as a student": cell_of(f"{small} student"),
        "The CRF, on the gold sentences alone": cell_of("crf per-label=10"),
        "The CRF, as a student": cell_of("crf student"),
    }
    rows = [
        [name, score(cell.tally), "" if cell is teacher else gain(cell.tally, teacher.tally)]
        for name, cell in cells.items()
    ]
    return markdown([heading(teacher), "F1", "Over the teacher"], rows)
