"""A tagger made by counting. It needs no training run, and is the best guide with very few labels."""
