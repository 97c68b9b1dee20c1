"""A terminal playground that shows a language model thinking."""
