"""The insides of a model as people get them: as data, and as pictures for a terminal or a page."""
