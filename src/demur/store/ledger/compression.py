"""A body's stored bytes: one Zstandard frame, or the JSON itself if it is old or very large.

A frame may have another body, its base, as its dictionary. It then holds little more than what differs.
"""

from collections.abc import Sequence
from functools import lru_cache

import zstandard
from zstandard import ZstdCompressionDict, ZstdCompressor, ZstdDecompressor

MOST_SHARED = 64 << 10
"""A larger body neither has a base nor is one."""

# Since nothing larger is compressed, a frame that claims more is refused unread.
_MOST_BYTES = 16 << 20
_LEVEL = 3
_CACHED = 256


def compress(content: bytes) -> bytes:
    return content if len(content) > _MOST_BYTES else zstandard.compress(content, _LEVEL)


def compress_against(base: bytes, contents: Sequence[bytes]) -> list[bytes]:
    """`base` is as it is stored."""
    return list(map(ZstdCompressor(dict_data=_for_compressing(base)).compress, contents))


def expand(stored: object, base: object = None) -> bytes | None:
    """None if either is damaged past reading. Only the body's digest shows that the result is right."""
    try:
        if base is None:
            return _expand(stored, None, _MOST_BYTES)
        return _expand(stored, _dictionary(base), MOST_SHARED)
    except (zstandard.ZstdError, TypeError, ValueError):
        return None


def forget_bases() -> None:
    _dictionary.cache_clear()
    _for_compressing.cache_clear()


def _expand(stored: object, dictionary: ZstdCompressionDict | None, limit: int) -> bytes:
    if not isinstance(stored, bytes):
        raise TypeError("not bytes")
    if not stored.startswith(zstandard.FRAME_HEADER):
        return stored
    if not 0 < zstandard.frame_content_size(stored) <= limit:
        raise ValueError("not the size of a body")
    return ZstdDecompressor(dictionary).decompress(stored, allow_extra_data=False)


@lru_cache(maxsize=_CACHED)
def _dictionary(base: bytes) -> ZstdCompressionDict:
    return ZstdCompressionDict(_expand(base, None, MOST_SHARED), zstandard.DICT_TYPE_RAWCONTENT)


@lru_cache(maxsize=_CACHED)
def _for_compressing(base: bytes) -> ZstdCompressionDict:
    dictionary = ZstdCompressionDict(_expand(base, None, MOST_SHARED), zstandard.DICT_TYPE_RAWCONTENT)
    dictionary.precompute_compress(level=_LEVEL)
    return dictionary
