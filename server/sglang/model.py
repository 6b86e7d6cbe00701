"""The SGLang options, warnings and limits that follow from a model's config and chat template."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..models import is_tuned_adapter, read_chat_template, read_config
from ..settings import TEMPLATE_DATE, ServeError, ServerSettings, home

# SGLang's attention on an A100 is FlashInfer, whose DISPATCH_HEAD_DIM knows no others. Triton takes any.
_FLASHINFER_HEAD_SIZES = (64, 128, 256, 512)
_TEMPLATE_FLAG = "--default-chat-template-kwargs"
_NEEDED_FILES = ["*.json", "*.jinja", "*.model", "*.safetensors", "*.txt"]


@dataclass(frozen=True)
class ModelRequirements:
    config: dict[str, Any]
    """The model's config. For a multimodal model, that of its language model."""
    template: str
    is_tuned: bool = False
    """Whether `client finetune` trained it. It then never reasons, even if its template allows that."""

    @classmethod
    def read(cls, model: str, revision: str | None) -> "ModelRequirements":
        config = read_config(model, revision)
        return cls(
            config.get("text_config") or config, read_chat_template(model, revision), is_tuned_adapter(model)
        )

    def options(self, settings: ServerSettings) -> dict[str, object]:
        """SGLang's options. One that is None is left to SGLang."""
        on_gpu = settings.flag("--device") in (None, "cuda")
        return {
            "--attention-backend": "triton" if on_gpu and self._has_unusual_heads() else None,
            "--context-length": settings.context_length or self._short_context(),
            "--reasoning-parser": "auto" if self._reasons() and not self.is_tuned else None,
        }

    def flags(self, settings: ServerSettings) -> tuple[str, ...]:
        """The user's flags, and the date for a template that takes one."""
        if "date_string" not in self.template:
            return settings.flags
        try:
            given = json.loads(settings.flag(_TEMPLATE_FLAG) or "{}")
            arguments = {"date_string": f"{TEMPLATE_DATE:%d %b %Y}", **given}
        except (TypeError, ValueError):
            raise ServeError(f"{_TEMPLATE_FLAG} takes a JSON object.") from None
        return (*settings.flags, _TEMPLATE_FLAG, json.dumps(arguments))

    def warnings(self, settings: ServerSettings) -> Iterator[str]:
        if (short := self._short_context()) and (settings.context_length or 0) > short:
            yield (
                f"This model uses LongRoPE, so a request of more than {short} tokens changes the replies to"
                f" the other requests in its batch. To prevent that, set the context length to {short}."
            )
        if "strftime_now" in self.template and "date_string" not in self.template:
            yield "This model's chat template writes today's date, so replies may differ on another day."

    def check_split(self, tp_size: int) -> None:
        heads = self.config.get("num_attention_heads")
        if not isinstance(heads, int):
            return
        groups = self.config.get("num_key_value_heads") or heads
        # Key-value heads are divided among the GPUs or, where they are fewer, copied.
        sizes = [n for n in range(1, heads + 1) if heads % n == 0 and max(n, groups) % min(n, groups) == 0]
        if tp_size not in sizes:
            raise ServeError(
                f"tp_size {tp_size} does not divide the model's {heads} attention heads and {groups}"
                f" key-value heads. Choose from {', '.join(map(str, sizes[:5]))}."
                " To use more GPUs, raise dp_size."
            )

    def _has_unusual_heads(self) -> bool:
        width, heads = self.config.get("hidden_size"), self.config.get("num_attention_heads")
        # Latent attention has kernels of its own.
        if self.config.get("kv_lora_rank") or not (
            isinstance(width, int) and isinstance(heads, int) and heads
        ):
            return False
        return (self.config.get("head_dim") or width // heads) not in _FLASHINFER_HEAD_SIZES

    def _short_context(self) -> int | None:
        """Once any position in a batch is past this, SGLang gives the whole batch LongRoPE's long factors."""
        rope = self.config.get("rope_parameters") or self.config.get("rope_scaling") or {}
        key = "original_max_position_embeddings"
        return self.config.get(key) or rope.get(key) if "long_factor" in rope else None

    def _reasons(self) -> bool:
        """Whether the template has a switch for thinking, or opens a thought for the reply.

        SGLang's own detection looks for any <think> in the template. But a model that never thinks may
        have a template that strips the tag from earlier turns. SGLang would take its replies for reasoning.
        """
        opens_reply = self.template.rpartition("add_generation_prompt")[2]
        return bool(re.search("thinking|reasoning_effort", self.template)) or "<think>" in opens_reply


def needs_patched_config(config: dict[str, Any]) -> bool:
    """Early Phi-3 models call LongRoPE "su", on which SGLang's transformers raises a KeyError.

    No flag helps, since SGLang reads the config before it applies any override.
    """
    return (config.get("rope_scaling") or {}).get("type") == "su"


def patched_folder(model: str, revision: str | None) -> Path:
    source = Path(model).resolve() if Path(model).is_dir() else f"{model}@{revision}"
    return home() / "models" / hashlib.sha256(str(source).encode()).hexdigest()[:16]


def write_patched_folder(model: str, revision: str | None) -> None:
    """Fills `patched_folder` with links to the model's files, and a config that SGLang can read."""
    from filelock import FileLock
    from huggingface_hub import snapshot_download

    source = model
    if not Path(model).is_dir():
        try:
            source = snapshot_download(model, revision=revision, allow_patterns=_NEEDED_FILES)
        except Exception as error:  # The hub and its transports each raise their own kinds.
            raise ServeError(f"Downloading {model} failed: {error}", exit_code=1) from error
    config, folder = read_config(source, None), patched_folder(model, revision)
    config["rope_scaling"] |= {"type": "longrope", "rope_type": "longrope"}
    files = {file.name: file for file in Path(source).resolve().iterdir() if file.name != "config.json"}
    folder.mkdir(parents=True, exist_ok=True)
    # Another engine may be loading from here, so what is already right stays in place.
    with FileLock(f"{folder}.lock"):
        for link in folder.iterdir():
            if link.is_symlink() and link.readlink() != files.get(link.name):
                link.unlink()
        for name, file in files.items():
            if not (folder / name).is_symlink():
                (folder / name).symlink_to(file)
        (folder / "config.draft").write_text(json.dumps(config))
        (folder / "config.draft").replace(folder / "config.json")
