"""Numbers as text. `np.savetxt` formats each one in Python, which would be a fifth of a job.

Here three digits at a time are looked up as a word of four bytes, and then the padding is dropped.
"""

import numpy as np
from jaxtyping import Float, UInt8, UInt32


def _words(*patterns: str) -> UInt32[np.ndarray, "word"]:
    """0 to 999 in the first pattern, then in the second, and so on, padded with zero bytes."""
    texts = [pattern % number for pattern in patterns for number in range(1000)]
    return np.array(texts, "S4").view(np.uint32)


_WHOLE = _words("%03d", "%d", "-%d")
_THOUSANDTHS, _MILLIONTHS = _words(".%03d"), _words("%03d ")


def decimal_rows(values: Float[np.ndarray, "row column"]) -> UInt8[np.ndarray, "byte"]:
    """What `np.savetxt` writes for `%.6f`, with no minus on zero. Values are finite, below 1e12."""
    signed = np.rint(values * 1e6).astype(np.int64)
    rest, words = np.abs(signed), []
    for table in (_MILLIONTHS, _THOUSANDTHS):
        higher = rest // 1000
        words.append(table.take(rest - 1000 * higher))
        rest = higher
    leading, has_digits = 1000 + 1000 * (signed < 0), np.True_
    while has_digits.any():
        higher = rest // 1000
        words.append(_WHOLE.take(rest - 1000 * higher + leading * (higher == 0)) * has_digits)
        rest, has_digits = higher, higher > 0
    text = np.stack(words[::-1], axis=-1).view(np.uint8)
    text[:, -1, -1] = ord("\n")
    return text[text != 0]
