"""Token classifiers on a transformers encoder: trained and run within the calling process."""
