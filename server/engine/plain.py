"""The backend for any other model: transformers' `generate`, one request at a time."""

import logging
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from .generation import Generation
from .model import Model


class PlainBackend:
    def __init__(self, model: Model, threads: int) -> None:
        self.model = model
        # The request alone decides how tokens are picked, as on the packed backend.
        model.network.generation_config = GenerationConfig()
        if getattr(model.network.config.get_text_config(), "attn_logit_softcapping", None):
            model.network.set_attn_implementation("eager")  # The default kernel leaves the cap out.
        torch.set_num_threads(threads)
        self._worker = ThreadPoolExecutor(1)

    def submit(self, generation: Generation) -> None:
        self._worker.submit(self._run, generation)

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _run(self, generation: Generation) -> None:
        if generation.done:
            return

        def pick(_tokens: Tensor, logits: Tensor) -> Tensor:
            generation.advance(logits.float().cpu().numpy(), draft=[])
            only_choice = torch.full_like(logits, -torch.inf)
            only_choice[0, generation.tokens[-1]] = 0
            return only_choice

        def is_done(tokens: Tensor, _logits: Tensor) -> Tensor:
            return torch.tensor([generation.done], device=tokens.device)

        prompt = torch.tensor([generation.tokens], device=self.model.network.device)
        try:
            self.model.network.generate(
                prompt,
                attention_mask=torch.ones_like(prompt),
                max_new_tokens=generation.max_length - generation.prompt_length,
                logits_processor=LogitsProcessorList([pick]),
                stopping_criteria=StoppingCriteriaList([is_done]),
            )
        except Exception as error:
            logging.getLogger(__name__).exception("Generation failed")
            generation.fail(error)
