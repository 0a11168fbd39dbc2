"""BlenderBot, T5 and their kin."""

from seq2seq.local import LocalResponder


class EncoderDecoderResponder(LocalResponder):
    # BlenderBot's positions are absolute and count padding, so padding must come last.
    pad_left = False
