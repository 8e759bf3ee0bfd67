"""transformers: models, tokenizers, generation and the Trainer."""
