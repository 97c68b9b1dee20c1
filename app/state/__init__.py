"""What the playground edits and stores, with no Textual in it."""
