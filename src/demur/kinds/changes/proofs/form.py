"""A file apart from its layout and plain comments."""

from typing import NamedTuple


class Form(NamedTuple):
    code: object
    directives: object = None
    """The comments that tools may obey, and where they stand."""
    tail: str = ""
    """The end of the file, from where the parser is not trusted."""
