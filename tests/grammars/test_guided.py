from slotbench.grammars import Mention
from slotbench.grammars.guided import Piece, guided_grammar, on_whole_paths


def test_exactly_the_readings_that_cover_the_sentence(format, language):
    outside = [Piece(0, 1, None), Piece(1, 2, None), Piece(2, 3, None)]
    spans = [Piece(1, 3, "city"), Piece(2, 3, "name"), Piece(0, 1, "name")]
    readings = [[], [("city", "New York")], [("name", "York")]]
    readings += [[("name", "to"), *rest] for rest in readings]
    grammar = guided_grammar(format, "to New York", on_whole_paths(outside + spans, 3))
    assert language(grammar).replies() == {
        format.render([Mention(*pair) for pair in each]) for each in readings
    }


def test_a_piece_that_leads_nowhere_is_dropped():
    assert on_whole_paths([Piece(0, 2, "a"), Piece(0, 1, "b"), Piece(2, 3, None)], 3) == [
        (0, 2, "a"),
        (2, 3, None),
    ]
