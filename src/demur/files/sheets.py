"""Excel workbooks, a row at a time."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, time
from typing import BinaryIO, cast

from demur.core.errors import InputError
from demur.files.tables import RawRow

MAX_WORKBOOK = 256 << 20
"""Bytes, once unpacked."""
_MAX_ROWS = 1 << 20
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def is_workbook(file: BinaryIO) -> bool:
    start = cast("io.BufferedReader", file).peek(4)
    if start.startswith(_OLD_OFFICE):
        raise InputError("this is an old or password-protected Excel file; save it as plain xlsx or CSV")
    return start.startswith(_ZIP)


def sheet_rows(file: BinaryIO) -> Iterator[RawRow]:
    """The numbered rows of the first visible sheet that has any, then what was left unread.

    Formulas give their saved values.
    """
    from openpyxl import load_workbook  # Slow to import, and most runs never need it.

    packed = io.BytesIO(file.read(MAX_WORKBOOK + 1))
    try:
        if len(packed.getbuffer()) > MAX_WORKBOOK or _unpacked_size(packed) > MAX_WORKBOOK:
            raise InputError(f"the workbook is larger than the limit of {MAX_WORKBOOK >> 20} MiB; export CSV")
        with warnings.catch_warnings(action="ignore"):
            workbook = load_workbook(packed, read_only=True, data_only=True, keep_links=False)
        read = ""
        for sheet in (each for each in workbook.worksheets if each.sheet_state == "visible"):
            sheet.reset_dimensions()  # Writers often state the wrong size.
            for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
                if number > _MAX_ROWS:
                    raise InputError(f"the sheet has more than {_MAX_ROWS:,} rows")
                if any(cells := [_text(value) for value in values]):
                    if read not in {"", sheet.title}:
                        yield number, f"only sheet {read!r} was read; save {sheet.title!r} as its own file"
                        return
                    read = sheet.title
                    yield number, cells
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own, and each kind of packing has another.
        raise InputError(f"not a readable xlsx workbook ({error})") from error


def _unpacked_size(packed: BinaryIO) -> int:
    with zipfile.ZipFile(packed) as archive:
        return sum(member.file_size for member in archive.infolist())


def _text(value: object) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()
