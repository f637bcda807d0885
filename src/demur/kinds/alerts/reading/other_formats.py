"""A reader that allows other formats, by the very trust maps of the one in force."""

from collections.abc import Collection

from demur.core.case import UNKNOWN_FORMAT
from demur.core.errors import ConfigurationError
from demur.files.reading import native
from demur.kinds.alerts.reading.reader import Reader


class WithFormats(Reader):
    """The maps' files are not read again: by now they may be half-written, or hold an edit that was refused."""

    def __init__(self, reader: Reader, formats: Collection[str] | None) -> None:
        vars(self).update(vars(reader))
        names = [*self._by_name, native.NAME, UNKNOWN_FORMAT]
        allowed = set(names if formats is None else formats)
        if strangers := sorted(allowed - set(names)):
            raise ConfigurationError(f"no trust map is named {strangers[0]}; there are: {', '.join(names)}")
        self.formats = [name for name in names if name in allowed and name != UNKNOWN_FORMAT]
        holds = {name: each.map.holds for name, each in self._by_name.items()}
        self._allowed = allowed | {name for name, held in holds.items() if held and held.format in allowed}
