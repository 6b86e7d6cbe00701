"""Runs systems over texts."""
