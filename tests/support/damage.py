"""Damaged copies of a file."""

import random


def each_byte_changed(data, times=1):
    """Copies that differ in one byte, so many times for each. Half differ in only one bit."""
    draw = random.Random(0)
    for at in [*range(len(data))] * times:
        copy = bytearray(data)
        copy[at] ^= draw.choice([1 << draw.randrange(8), draw.randrange(1, 256)])
        yield bytes(copy)
