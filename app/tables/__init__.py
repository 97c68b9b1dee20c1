"""Tables of text: reading them as people save them, their scores as flat rows, and writing them."""
