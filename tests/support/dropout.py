"""The keyed dropout of docs/architecture.md, worked out apart from the programs."""

import numpy as np

WORD = 2**64
DROPOUT = 4  # Its purpose, among the uses of a seed.


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % WORD
    x = (x ^ x >> 27) * 0x94D049BB133111EB % WORD
    return x ^ x >> 31


def bits(key, counter):
    return mix((key + (counter + 1) * 0x9E3779B97F4A7C15) % WORD)


def dropout_factors(rate, epoch, layer, shape):
    """By node and column, for seed 0 and an epoch's first step."""
    key = DROPOUT
    for field in (0, 0, epoch, 0, layer):
        key = mix(bits(key, field) ^ key)
    rows = np.array([bits(key, node) for node in range(shape[0])], np.uint64)[:, None]
    x = (rows + np.arange(shape[1], dtype=np.uint64)).astype(np.uint32)
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D) ^ (rows >> 32).astype(np.uint32)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    return (x >> 1 >= rate * 2**31) / (1 - rate)
