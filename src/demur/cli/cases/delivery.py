"""Where `demur assess` sends assessments once they are recorded."""

import csv
import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TextIO

import msgspec

from demur.cli.output import notice
from demur.core.assessment import Assessment
from demur.core.errors import ConfigurationError, DemurError, InputError
from demur.files.home import open_home
from demur.files.tables import HEADER_WITHIN, column_key
from demur.files.writing import Output
from demur.gate.exports import ocsf, sheet
from demur.gate.exports.markdown import MarkdownReport
from demur.gate.exports.sarif import SarifReport
from demur.settings import Settings
from demur.store.ledger import Ledger

_VERDICT = re.compile("verdict|label|disposition|classification", re.IGNORECASE)


class Delivery(ExitStack):
    def __init__(self, inputs: Iterable[Path], *, live: bool = False) -> None:
        """A `live` run may never end, so its first results replace the earlier files."""
        super().__init__()
        self._live, self._delivered = live, False
        self._outputs: list[Output] = []
        self.unreadable = 0
        self._inputs = [path for path in inputs if path.is_file()]
        self._sinks: list[Callable[[Sequence[Assessment]], None]] = []

    def send(self, assessments: Sequence[Assessment]) -> None:
        for sink in self._sinks:
            sink(assessments)
        self._delivered = True
        if self._live:
            self.finish()

    def finish(self) -> None:
        """Put the results in place of earlier files, unless there are none."""
        for output in self._outputs:
            if self._delivered:
                output.publish()
            elif output.spares_a_file:
                notice(f"nothing was assessed, so {output.path} is left as it was")

    def to_stdout(self) -> None:
        self._to_lines(sys.stdout, lambda each: _json_line(each.encoded()))

    def to_ocsf(self, path: Path) -> None:
        encode = msgspec.json.encode
        self._to_lines(self.create(path), lambda each: _json_line(encode(ocsf.finding_update(each))))

    def to_csv(self, path: Path) -> None:
        if column := _added_column(path):
            raise InputError(f"{path} has a column {column[:80]!r} that would be lost; write to another file")
        file = self.create(path, "utf-8-sig")  # Without the mark, Excel assumes a legacy code page.
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(sheet.COLUMNS)

        def write(assessments: Sequence[Assessment]) -> None:
            writer.writerows(map(sheet.row, assessments))
            file.flush()

        self._sinks.append(write)

    def to_sarif(self, path: Path, source: Path) -> None:
        self._to_report(path, SarifReport(source))

    def to_markdown(self, path: Path) -> None:
        self._to_report(path, MarkdownReport())

    def to_receipts(self, path: Path, settings: Settings) -> None:
        from demur.gate.exports import receipts
        from demur.store.ledger import checkpoints

        home = open_home(settings.home)
        with Ledger(home, settings.database) as ledger:
            key = checkpoints.own_key(ledger, home)
        if not key.is_private:
            raise ConfigurationError("the ledger's key is a public key, which cannot sign")
        self._to_lines(self.create(path), lambda each: receipts.make(each, key))

    def _to_lines(self, file: TextIO, line_of: Callable[[Assessment], str]) -> None:
        self._sinks.append(lambda batch: print("\n".join(map(line_of, batch)), file=file, flush=True))

    def _to_report(self, path: Path, report: SarifReport | MarkdownReport) -> None:
        """A report is written however the run ends, and says so if that was badly. An old one would mislead."""
        output = self._open(path, "utf-8")

        def write(_type: object, error: BaseException | None, _traceback: object) -> None:
            output.file.write(report.render(self._failure(error)))
            output.publish()

        self._sinks.append(report.add)
        self.push(write)

    def _failure(self, error: BaseException | None) -> str:
        if error is not None:
            return str(error) if isinstance(error, DemurError) else f"stopped by {type(error).__name__}"
        return f"{self.unreadable:,} unreadable; the log names each" if self.unreadable else ""

    def create(self, path: Path, encoding: str = "utf-8") -> TextIO:
        self._outputs.append(self._open(path, encoding))
        return self._outputs[-1].file

    def _open(self, path: Path, encoding: str) -> Output:
        if path.is_file() and any(path.samefile(each) for each in self._inputs):
            raise InputError(f"{path} is already in use in this run; write the results to another file")
        output = self.enter_context(closing(Output(path, encoding)))
        self._inputs.append(path)
        return output


def _added_column(path: Path) -> str | None:
    """A column of people's own work in an existing sheet, however a spreadsheet has saved it since."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        text = file.read(1 << 16).decode("ascii", "ignore").replace("\0", "")
    own = set(map(column_key, sheet.COLUMNS))
    for number, line in enumerate(text.splitlines()[:HEADER_WITHIN]):
        names = [name for cell in re.split(r"[,;\t|]", line) if (name := cell.strip('" '))]
        if len(own.intersection(map(column_key, names))) > len(own) // 2:
            return next((name for name in names if column_key(name) not in own), None)
        if number == 0 and (verdicts := [name for name in names if _VERDICT.search(name)]):
            return verdicts[0]
    return None


def _json_line(encoded: bytes) -> str:
    """Printable ASCII, which no terminal acts on. msgspec is much the faster, but escapes less."""
    if encoded.isascii() and b"\x7f" not in encoded:
        return msgspec.json.format(encoded, indent=0).decode()
    return json.dumps(json.loads(encoded))
