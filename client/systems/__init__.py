"""Whatever turns texts into predictions."""
