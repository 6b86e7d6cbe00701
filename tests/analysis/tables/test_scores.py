"""Tables with a row for each cell."""

import pytest

from slotbench.analysis import analyse


def test_the_gain_from_lenient_parsing(hundred):
    built = hundred().scoring("kv", 100, replies={number: {"valid": False} for number in range(75)})
    report = analyse(built.scoring("json", 50).results())
    assert report.tables["leniency"].frame.select("recipe", "strict F1", "gain").rows() == [
        ("json", 50, 0),
        ("kv", 40, 60),
    ]
    assert report.cells["strict_macro_f1"].to_list() == [50, 40]


def test_sentences_that_are_in_the_pool_are_also_scored_apart(study):
    built = study().corpus([("to Oslo", [("city", "Oslo")])] * 4, in_train=[0, 1])
    built.cell("kv", [[("city", "Oslo")]] * 3 + [[("city", "to")]])
    details = analyse(built.results()).tables["details"].frame
    assert details.select("precision", "in train", "unseen F1").row(0) == (75, 2, 50)


@pytest.mark.parametrize(
    ("prices", "shown"), [((0.554, 0.636), ["0.0554", "0.0636"]), ((0.0, 125.0), ["0.00", "12.50"])]
)
def test_the_cost_column_has_its_name_and_three_significant_digits(built, prices, shown):
    for name, price in zip(("json", "kv"), prices, strict=True):
        built.scoring(name, 50, prices=[price, 0.0, 0.0])
    table = analyse(built.results()).tables["costs"]
    assert table.frame.columns[-1] == "cost"
    assert [row[-1] for row in table.rows()] == shown
