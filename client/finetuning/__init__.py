"""Template-based NER: teaching an encoder-decoder model to answer one question for each label."""
