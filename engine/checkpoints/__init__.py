"""One reader per file format, each giving the same config and named weights."""
