"""Training pairs from labelled sentences, and the training of one model on them."""
