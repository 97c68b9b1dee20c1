"""Lessons: their files, walking through one, and its hand-out."""
