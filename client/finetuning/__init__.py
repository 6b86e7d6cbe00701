"""Tuning one model of a grid: a file for each kind of model, and what they share."""
