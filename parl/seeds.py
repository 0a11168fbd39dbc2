import hashlib


def derive(*parts: object) -> int:
    """A 63-bit seed that depends on the parts alone, and is the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1
