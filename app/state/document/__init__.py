"""What is saved: the tree, its branches, and the edits that keep its rules."""
