"""From a model's name to a language model on the best backend that proves right."""
