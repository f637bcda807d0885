"""Opens what the user named: a file, a gzipped file or standard input."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO, cast

from demur.core.errors import InputError
from demur.files.reading.unpacking import ExpansionError, unpacked

STDIN = Path("-")
GZIP_MAGIC = b"\x1f\x8b"


def name_of(path: Path) -> str:
    return "<stdin>" if path == STDIN else str(path)


def files_in(path: Path) -> list[Path]:
    """The file itself, or a folder's files at any depth, in order. Hidden ones are left out."""
    if path == STDIN or not path.is_dir():
        return [path]
    try:
        entries = sorted(each for each in path.iterdir() if not each.name.startswith((".", "~$")))
    except OSError:
        return [path]  # Opening it will name the cause.
    # A link to a folder could lead in a circle, so it too is left to be named.
    return [file for each in entries for file in ([each] if each.is_symlink() else files_in(each))]


def suffix_of(path: Path) -> str:
    """The ending that says what is inside, looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open as UTF-8. Stray bytes, common in attack traffic, survive as escapes."""
    try:
        with ExitStack() as stack:
            file = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
            raw = cast("io.BufferedReader", file)
            binary = unpacked(raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
            if binary.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise InputError("this is UTF-16 text; save it as UTF-8")
            text = io.TextIOWrapper(binary, encoding="utf-8-sig", errors="surrogateescape", newline="")
            stack.callback(text.detach)
            yield text
    except ExpansionError as error:
        raise InputError(f"the gzip data expands to {error}; the rest was not read") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the gzip data is cut short or damaged ({error})") from error
    except OSError as error:
        raise InputError(error.strerror or str(error)) from error
