"""The learner for a chat model, which trains a LoRA adapter on (message, reply) pairs."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from accelerate import init_empty_weights
from jinja2 import TemplateError
from peft import LoraConfig, PeftModel, get_peft_model
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.modeling_outputs import CausalLMOutput

from ..engine.model import best_dtype, render_chat
from ..gpus import best_device
from ..models import adapter_base, weight_version
from ..settings import TEMPLATE_DATE, ServeError
from .loop import Learner, loading, model_inputs
from .memory import MemoryEstimate, gibibytes
from .settings import NO_LOSS, Example, LoraTask, Pair

# A system turn that takes the place of a template's longer default one.
_INSTRUCTION = "Extract"
# On a CPU, plain attention trains faster than torch's fused kernel. Its memory is quadratic in the length.
_MAX_EAGER_TOKENS = 160
_TODAY = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")


def lora_learner(task: LoraTask, device: str, say: Callable[[str], None], processes: int = 1) -> Learner:
    """Checks that training fits in memory before it loads the weights. `processes` share a CPU's memory."""
    target = best_device() if device == "auto" else torch.device(device)
    dtype = best_dtype(target)
    base, revision = adapter_base(task.model) or _pinned(task.model)
    with loading(task.model):
        config = AutoConfig.from_pretrained(base, revision=revision, trust_remote_code=False)
        own = {"revision": revision} if base == task.model else {}
        tokenizer = AutoTokenizer.from_pretrained(task.model, trust_remote_code=False, **own)
        estimate = estimate_memory(config, _adapter_config(task), dtype)
    chat = ChatEncoder.of(tokenizer, task.model)
    limit = getattr(config.get_text_config(), "max_position_embeddings", None) or float("inf")
    examples = [example for example in map(chat.encode, task.pairs) if len(example.source) < limit]
    if not examples:
        raise ServeError(f"Every training sentence is too long for the {limit} tokens that {base} takes.")
    if too_long := len(task.pairs) - len(examples):
        say(f"Left out {too_long:,} of {len(task.pairs):,} pairs, too long for the model's {limit:,} tokens.")

    free = free_memory(target, processes)
    estimate = estimate.fitted(examples, free, task.model)
    longest = sorted(examples, key=lambda example: len(example.source))[-task.training.batch_size :]
    say(_memory_in_words(estimate, longest, free))

    torch.manual_seed(task.training.seed)
    is_eager = target.type == "cpu" and len(longest[-1].source) <= _MAX_EAGER_TOKENS
    with loading(task.model):
        frozen = AutoModelForCausalLM.from_pretrained(
            base,
            revision=revision,
            config=config,
            dtype=dtype,
            attn_implementation="eager" if is_eager else None,
            trust_remote_code=False,
        )
        if estimate.checkpointing:
            frozen.activation_checkpointing_enable()
        adapted: Any = (
            PeftModel.from_pretrained(frozen, task.model, is_trainable=True)
            if adapter_base(task.model)
            else get_peft_model(frozen, _adapter_config(task), revision=revision)
        )
    network = ReplyLoss(adapted.to(target))
    return Learner(
        network,
        tokenizer,
        examples,
        inputs=lambda batch: model_inputs(batch, target),
        parameters=[{"params": [weight for weight in network.parameters() if weight.requires_grad]}],
        bfloat16=dtype == torch.bfloat16,
        training=task.training,
        record={
            **{name: value for name, value in asdict(task.training).items() if name != "style"},
            "rank": adapted.peft_config["default"].r,
            "instruction": chat.instruction,
            "adapter_of": {"model": base, "weights": weight_version(base, revision)},
            "pairs": len(examples),
            "pairs_too_long": too_long,
        },
        micro_batches=lambda batch: estimate.micro_batches(batch, free),
    )


@dataclass(frozen=True)
class ChatEncoder:
    """Writes a pair as the tokens that a server will give the model, and those that it should answer with."""

    tokenizer: Any
    instruction: str | None
    end_token: int

    @classmethod
    def of(cls, tokenizer: Any, name: str) -> "ChatEncoder":
        """Fixes the date in the tokenizer's template, since that is saved with the adapter."""
        if not tokenizer.chat_template:
            raise ServeError(f"{name} has no chat template. Choose its chat or instruction-tuned version.")
        tokenizer.chat_template = _TODAY.sub(
            lambda call: repr(TEMPLATE_DATE.strftime(call[2])), tokenizer.get_chat_template()
        )
        asked = [{"role": "user", "content": "Question"}]
        instruction = None
        with suppress(TemplateError):  # it has no system role
            instructed = render_chat(tokenizer, [{"role": "system", "content": _INSTRUCTION}, *asked])
            instruction = _INSTRUCTION if len(instructed) < len(render_chat(tokenizer, asked)) else None
        answered = [*asked, {"role": "assistant", "content": "Answer"}]
        closing = render_chat(tokenizer, answered, add_generation_prompt=False).rpartition("Answer")[2]
        # The token that closes a turn is not always the one that ends a document.
        special = {id for id, token in tokenizer.added_tokens_decoder.items() if token.special}
        tokens = tokenizer.encode(closing, add_special_tokens=False)
        return cls(tokenizer, instruction, next(filter(special.__contains__, tokens), tokenizer.eos_token_id))

    def encode(self, pair: Pair) -> Example:
        """The reply is tokenized apart from the prompt, as it is when the model writes it."""
        messages = [{"role": "system", "content": self.instruction}] if self.instruction else []
        text = render_chat(self.tokenizer, [*messages, {"role": "user", "content": pair.source}])
        prompt, reply = self.tokenizer([text, pair.target], add_special_tokens=False, verbose=False).input_ids
        return Example(prompt + reply, [NO_LOSS] * (len(prompt) - 1) + reply + [self.end_token])


class ReplyLoss(nn.Module):
    """Computes logits only where there is a label. A prompt's would cost time and much of the memory."""

    def __init__(self, adapted: Any) -> None:
        super().__init__()
        self.adapted = adapted

    @property
    def device(self) -> torch.device:
        return torch.device(self.adapted.device)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor) -> CausalLMOutput:
        """Padding follows the text, where causal attention never sees it, so the mask is not needed."""
        labelled, head = labels != NO_LOSS, self.adapted.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, inputs: inputs[0][labelled][None]):
            [logits] = self.adapted(input_ids=input_ids, use_cache=False).logits
        loss: Any = nn.functional.cross_entropy(logits.float(), labels[labelled])
        return CausalLMOutput(loss=loss)

    def save_pretrained(self, folder: Path) -> None:
        self.adapted.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # a model card with nothing filled in


def estimate_memory(config: Any, adapter: LoraConfig, dtype: torch.dtype) -> MemoryEstimate:
    """Counts the weights of a network that is built without any."""
    with init_empty_weights():
        network = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
        network.tie_weights()
        trained, total = get_peft_model(network, adapter).get_nb_trainable_parameters()
    return MemoryEstimate.of(config.get_text_config(), total - trained, trained, dtype.itemsize)


def free_memory(device: torch.device, processes: int) -> int:
    if device.type == "cuda":
        return int(torch.cuda.mem_get_info(device)[0])
    return int(psutil.virtual_memory().available // processes)


def _pinned(model: str) -> tuple[str, str | None]:
    """A name and revision that mean the same weights later, and from another working directory."""
    return (str(Path(model).resolve()), None) if Path(model).is_dir() else (model, weight_version(model))


def _adapter_config(task: LoraTask) -> LoraConfig:
    if adapter_base(task.model):
        earlier: Any = LoraConfig.from_pretrained(task.model)
        earlier.inference_mode = False
        return earlier  # type: ignore[no-any-return]
    return LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", r=task.rank, lora_alpha=64)


def _memory_in_words(estimate: MemoryEstimate, batch: Sequence[Example], free: int) -> str:
    parts = list(estimate.micro_batches(batch, free))
    means = ["gradient checkpointing"] * estimate.checkpointing
    means += [f"gradients accumulated over up to {len(parts)} passes"] * (len(parts) > 1)
    needed = gibibytes(max(map(estimate.peak, parts)))
    return f"Memory: about {needed} of {gibibytes(free)} free{', with ' * bool(means)}{' and '.join(means)}."
