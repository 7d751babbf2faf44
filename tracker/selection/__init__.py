"""The logit and the searches over its variables. Knows no file, database or terminal."""
