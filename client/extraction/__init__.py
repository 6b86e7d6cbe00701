"""Labelling new text with a chosen recipe."""
