"""Writes results.json and one self-contained report.html."""

from pathlib import Path

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from demur.lab.corpus import DATA
from demur.lab.results import Results


def write_results(results: Results, folder: Path) -> None:
    templates = Environment(
        loader=FileSystemLoader(DATA), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    page = templates.get_template("report.html").render(results=results)
    (folder / "results.json").write_bytes(msgspec.json.format(msgspec.json.encode(results)))
    (folder / "report.html").write_text(page, encoding="utf-8")
