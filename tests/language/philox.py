"""Philox4x32-10 on Python's integers, and `uniform` as docs/specs.md defines it."""

import numpy as np

WORD = 2**32


def philox(counter, key):
    (c0, c1, c2, c3), (k0, k1) = counter, key
    for _ in range(10):
        (high0, low0), (high1, low1) = divmod(0xD2511F53 * c0, WORD), divmod(0xCD9E8D57 * c2, WORD)
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % WORD, (k1 + 0xBB67AE85) % WORD
    return c0, c1, c2, c3


def _word(seed, counter):
    group, place = divmod(int(counter) % 2**64, 4)
    return philox((group % WORD, group // WORD, 0, 0), divmod(int(seed) % 2**64, WORD)[::-1])[place]


words = np.vectorize(_word, otypes=[np.int64])


def uniform(seed, counter):
    return np.asarray((words(seed, counter) // 512 + 0.5) / 2**23, np.float32)
