"""What each command does. A function has the name of its command in `keys.py`."""
