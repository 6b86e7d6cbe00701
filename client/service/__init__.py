"""An extractor behind HTTP."""
