"""Choosing the texts most worth labelling: active learning."""
