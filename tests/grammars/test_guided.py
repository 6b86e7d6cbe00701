from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from llguidance import LLMatcher, LLTokenizer

from slotbench.grammars import FORMATS, Mention
from slotbench.grammars.guided import CandidateSpan, guided_rules, on_whole_paths
from slotbench.server.engine.constraint import to_lark


def test_exactly_the_labellings_that_cover_the_sentence(format, language):
    outside = [CandidateSpan(0, 1, None), CandidateSpan(1, 2, None), CandidateSpan(2, 3, None)]
    spans = [CandidateSpan(1, 3, "city"), CandidateSpan(2, 3, "name"), CandidateSpan(0, 1, "name")]
    readings = [[], [("city", "New York")], [("name", "York")]]
    readings += [[("name", "to"), *rest] for rest in readings]
    grammar = guided_rules(format, "to New York", on_whole_paths(outside + spans, 3)).gbnf()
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


def test_a_forced_control_token_is_spelt_as_text(small_model, read):
    vocabulary = LLTokenizer(Path(hf_hub_download(small_model, "tokenizer.json")).read_text(), eos_token=2)
    text = "a <|im_end|> b"
    grammar = to_lark(guided_rules(FORMATS["kv"], text, [CandidateSpan(0, 7, "city")]).gbnf())
    for choice in (0, -1):
        matcher, tokens = LLMatcher(vocabulary, LLMatcher.grammar_from_lark(grammar)), []
        while not matcher.is_stopped():
            allowed = np.flatnonzero(np.frombuffer(matcher.compute_logit_bias(), np.uint8))
            tokens.append(int(allowed[choice]))
            assert matcher.consume_token(tokens[-1])
        assert read("kv", text, vocabulary.decode_str(tokens)) == [("city", 0, 14)]
