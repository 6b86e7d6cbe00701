import pandas as pd
import polars as pl
import pytest

from slotbench.client import Extractor, InputError, Recipe

TEXTS = {"id": [1, 2, 3], "Review": ["Fly to Dublin", None, "zzz"], "error": ["a", "b", "c"]}
DUBLIN = {"start": 7, "end": 13, "label": "place", "text": "Dublin", "confidence": None}


@pytest.fixture(params=["polars", "pandas", "datasets"])
def frame_of(request):
    if request.param == "datasets":
        return pytest.importorskip("datasets").Dataset.from_dict
    return {"polars": pl.DataFrame, "pandas": pd.DataFrame}[request.param]


@pytest.fixture(scope="module")
def extractor(demo):
    with Extractor.from_corpus(demo, Recipe(system="copy")) as extractor:
        yield extractor


async def test_a_frame_comes_back_as_its_own_kind(extractor, frame_of):
    frame = frame_of(TEXTS)
    labelled = extractor.extract(frame, column="review")
    assert type(labelled) is type(frame)
    assert (frame.shape, labelled.shape) == ((3, 3), (3, 7))
    assert [list(each) for each in labelled["spans"]][1:] == [[], []]
    assert list(labelled["spans"])[0][0] == DUBLIN  # noqa: RUF015
    assert list(labelled["input_error"]) == TEXTS["error"]
    streamed = []
    await extractor.stream(frame, streamed.append, column="Review")
    assert [(each.fields["id"], each.text) for each in streamed] == [
        (1, "Fly to Dublin"),
        (2, ""),
        (3, "zzz"),
    ]
    with pytest.raises(InputError, match=r"among \['id', 'Review', 'error'\]. Give column="):
        extractor.extract(frame)
    with pytest.raises(InputError, match="Text 1: the field 'id' holds 1"):
        extractor.extract(frame, column="id")


def test_pandas_keeps_its_index_and_a_column_is_just_texts(extractor):
    frame = pd.DataFrame({"text": ["zzz", "Fly to Dublin"]}, index=["b", "a"])
    assert extractor.extract(frame).loc["a", "spans"] == [DUBLIN]
    assert [each.text for each in extractor.extract(frame["text"])] == ["zzz", "Fly to Dublin"]
    assert extractor.extract(frame[:0]).shape == (0, 5)


@pytest.mark.parametrize(
    "table", [{"text": ["Dublin"]}, pl.LazyFrame({"text": ["Dublin"]})], ids=["dict", "lazy"]
)
def test_the_names_of_columns_are_never_labelled(extractor, table):
    with pytest.raises(InputError, match="Give texts, records"):
        extractor.extract(table)
