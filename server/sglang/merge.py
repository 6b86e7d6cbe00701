"""Merges a LoRA adapter into a temporary copy of its base model, which SGLang serves like any other.

SGLang's own LoRA kernels would slow every token, cover fewer architectures, and answer with the base model
whenever a request did not name the adapter.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..models import adapter_base, optional_file, read_config
from ..process import supervised
from ..settings import ServeError, private_folder

_LOCK = ".lock"
# SGLang wants these of a model that also reads images.
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")


@contextmanager
def merged_folder(adapter: str, log: Path | None) -> Iterator[Path]:
    """The copy lasts as long as the block. Those that killed servers left behind are deleted first."""
    parent = private_folder("merged")
    with FileLock(parent / _LOCK):
        for left in filter(Path.is_dir, parent.iterdir()):
            with suppress(Timeout), FileLock(left / _LOCK, timeout=0):
                shutil.rmtree(left, ignore_errors=True)
        folder = Path(tempfile.mkdtemp(dir=parent))
        # The block may be left on another thread.
        in_use = FileLock(folder / _LOCK, thread_local=False).acquire()
    with in_use:
        try:
            # Merging runs in a subprocess, so that all its memory is freed afterwards.
            command = [sys.executable, "-P", "-m", __name__, adapter, str(folder)]
            with supervised(command, os.environ, log=log) as merging:
                if merging.wait():
                    raise ServeError(f"Merging {adapter} into {folder} failed:\n{merging.tail()}", 1)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def merge(adapter: str, folder: Path) -> None:
    from ..engine.model import load_model

    config, base = read_config(adapter, None), adapter_base(adapter)
    assert base
    dtype = config.get("dtype") or config.get("torch_dtype") or "float32"
    model = load_model(adapter, dtype=dtype, device="cpu")
    model.network.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    for name in _PROCESSOR_FILES:
        if file := optional_file(base[0], name, base[1]):
            shutil.copyfile(file, folder / name)


if __name__ == "__main__":
    merge(sys.argv[1], Path(sys.argv[2]))
