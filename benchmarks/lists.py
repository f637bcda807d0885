"""What a million indicators cost: to load, for each alert, and on the largest values that an alert may hold."""

import random
import resource
import tempfile
import time
from ipaddress import IPv4Address
from pathlib import Path

from demur.core.case import Case, Evidence
from demur.files.reading.documents import Warnings
from demur.kinds.alerts.lists.matching import AlertLists
from demur.kinds.alerts.reading.reader import Reader

ENTRIES, LARGEST = 1_000_000, 2 << 20
AWKWARD = (
    "1.",
    "{}.a.a.a.a.a.a.a.a.a ",
    "h2.example/{}/",
    "::{} ",
    "a{}@a.",
    "%25[.]\\x41",
    "\u00fc{}.de ",
    "a",
)


def entry(number: int, draw: random.Random) -> str:
    address = IPv4Address(draw.randrange(11 << 24, 190 << 24))
    forms = (address, f"d{number}.example", f"http://h{number}.example/a/b.exe", draw.randbytes(32).hex())
    return f"{address}/30" if number % 20 == 0 else str(forms[number % 4])


def main() -> None:
    draw = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "indicators.txt")
        with path.open("w") as file:
            file.writelines(entry(number, draw) + "\n" for number in range(ENTRIES))
        start = time.process_time()
        lists = AlertLists({}, {}).with_file("indicators", path, Warnings())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"loading {ENTRIES:,}: {time.process_time() - start:.1f} s, {peak} MiB at the peak")

    alerts = Reader().read(Path(__file__).parents[1] / "examples/alerts.jsonl")
    cases = [each for each in alerts if isinstance(each, Case)]
    start = time.process_time()
    for case in cases:
        lists.marked(case)
    print(f"each of {len(cases)} alerts: {(time.process_time() - start) / len(cases) * 1000:.2f} ms")

    for form in AWKWARD:
        text = "".join(form.format(number) for number in range(LARGEST // len(form)))[:LARGEST]
        start = time.process_time()
        lists.marked(Case(id="", evidence=(Evidence("text", text),)))
        print(f"2 MiB of {form!r}: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    main()
