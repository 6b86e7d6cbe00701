"""Fine-tunes an encoder-decoder model on (source, target) pairs. Only `trainer` imports torch."""
