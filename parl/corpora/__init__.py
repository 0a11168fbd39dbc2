"""Dialogue corpora: reading, cleaning and prompt labelling."""
