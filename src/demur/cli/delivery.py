"""Where `demur assess` sends assessments once they are recorded."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from demur.core.assessment import JSON_FORMAT, Assessment
from demur.core.errors import InputError
from demur.core.incidents import Incident
from demur.exports import ocsf, sheet


class Delivery(ExitStack):
    def __init__(self, inputs: Iterable[Path]) -> None:
        super().__init__()
        self._inputs = [path for path in inputs if path.is_file()]
        self._sinks: list[Callable[[Sequence[Assessment]], None]] = []

    def send(self, assessments: Sequence[Assessment]) -> None:
        for sink in self._sinks:
            sink(assessments)

    def to_stdout(self) -> None:
        self._sinks.append(partial(_write_lines, sys.stdout, Assessment.to_dict))

    def to_ocsf(self, path: Path) -> None:
        self._sinks.append(partial(_write_lines, self.create(path), ocsf.finding_update))

    def to_csv(self, path: Path) -> None:
        file = self.create(path, "utf-8-sig")  # Without the mark, Excel assumes a legacy code page.
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(sheet.COLUMNS)

        def write(assessments: Sequence[Assessment]) -> None:
            writer.writerows(map(sheet.row, assessments))
            file.flush()

        self._sinks.append(write)

    def create(self, path: Path, encoding: str = "utf-8") -> TextIO:
        if path.is_file() and any(path.samefile(each) for each in self._inputs):
            raise InputError(f"{path} is already in use in this run; write the results to another file")
        file = self.enter_context(path.open("w", encoding=encoding, newline=""))
        self._inputs.append(path)
        return file


def write_incidents(file: TextIO, incidents: Iterable[Incident]) -> None:
    for incident in incidents:
        line = {
            "format": JSON_FORMAT,
            "incident": incident.id,
            "outcome": "permit" if incident.closes else "review",
            "alerts_expected": incident.expected,
            "permitted": sorted(incident.permitted - incident.held),
            "held": sorted(incident.held),
        }
        print(json.dumps(line), file=file)


def _write_lines(
    file: TextIO, form: Callable[[Assessment], dict[str, Any]], assessments: Sequence[Assessment]
) -> None:
    print("\n".join([json.dumps(form(each)) for each in assessments]), file=file, flush=True)
