from slotbench.grammars import Mention
from slotbench.grammars.guided import CandidateSpan, guided_grammar, on_whole_paths


def test_exactly_the_readings_that_cover_the_sentence(format, language):
    outside = [CandidateSpan(0, 1, None), CandidateSpan(1, 2, None), CandidateSpan(2, 3, None)]
    spans = [CandidateSpan(1, 3, "city"), CandidateSpan(2, 3, "name"), CandidateSpan(0, 1, "name")]
    readings = [[], [("city", "New York")], [("name", "York")]]
    readings += [[("name", "to"), *rest] for rest in readings]
    grammar = guided_grammar(format, "to New York", on_whole_paths(outside + spans, 3))
    assert language(grammar).replies() == {
        format.render([Mention(*pair) for pair in each]) for each in readings
    }


def test_a_piece_that_leads_nowhere_is_dropped():
    assert on_whole_paths(
        [CandidateSpan(0, 2, "a"), CandidateSpan(0, 1, "b"), CandidateSpan(2, 3, None)], 3
    ) == [
        (0, 2, "a"),
        (2, 3, None),
    ]
