import asyncio

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from slotbench.server.engine.engine import Engine
from slotbench.server.engine.model import load_model

TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    "{% if banner %}{{ banner }}{% endif %}{% if add_generation_prompt %}assistant:{% endif %}"
)
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    # Large weights make every token depend on its context, so that a wrong key changes the reply.
    "initializer_range": 0.3,
    "tie_word_embeddings": False,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 0,
}


@pytest.fixture(scope="session")
def tokenizer():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<|end|>"], initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    backend.train_from_iterator(["fly from Paris to London city: user assistant system"], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|end|>", chat_template=TEMPLATE)


@pytest.fixture(scope="session")
def tiny_model(tokenizer, tmp_path_factory):
    """Saves a model with random weights and returns its folder."""

    def save(architecture="llama", **settings):
        sizes = {name: value for name, value in (SIZES | settings).items() if value != "unset"}
        torch.manual_seed(0)
        config = AutoConfig.for_model(architecture, vocab_size=len(tokenizer) + 5, **sizes)
        folder = tmp_path_factory.mktemp(architecture)
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return str(folder)

    return save


@pytest.fixture
def start_engine():
    engines = []
    threads = torch.get_num_threads()

    def start(path, memory_bytes=1 << 24, dtype="float32", **options):
        engines.append(
            Engine(load_model(path, dtype=dtype, device="cpu", **options), memory_bytes, threads=2)
        )
        torch.set_num_threads(1)
        return engines[-1]

    yield start
    for engine in engines:
        engine.close()
    torch.set_num_threads(threads)


@pytest.fixture
def ask():
    """Sends requests all at once and returns their last updates."""

    async def one(engine, request):
        return [update async for update in engine.generate(request)][-1]

    async def send(engine, requests):
        return await asyncio.wait_for(asyncio.gather(*(one(engine, request) for request in requests)), 120)

    return send
