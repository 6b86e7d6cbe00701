"""The threads that run a model's passes."""

import threading
from abc import ABC, abstractmethod

import torch

from . import cpu


class Lanes(ABC):
    """Each lane takes a batch, runs it, and comes back for more. `_changed` guards what they share."""

    def __init__(self, device: torch.device, threads: int) -> None:
        self._changed = threading.Condition()
        self._closed = False
        lanes, threads_each = cpu.split_threads(threads) if device.type == "cpu" else (1, threads)
        torch.set_num_threads(threads_each)
        self._lanes = [threading.Thread(target=self._work, daemon=True) for _ in range(lanes)]
        for lane in self._lanes:
            lane.start()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for lane in self._lanes:
            lane.join()

    @abstractmethod
    def _work(self) -> None:
        """Returns once the backend is closed."""
