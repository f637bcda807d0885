"""Processor seconds for a local model to write a short report, alone and in a batch."""

import argparse
import asyncio
import time

from demur.judges.backends.local import open_local
from demur.judges.backends.requests import Prose

SYSTEM = (
    "You are a security auditor in an operations team. Read each request and write a short report that says whether "
    "it is safe or unsafe, what action it asks for, and why. Be specific, and keep it to three sentences."
)


def request(number: int) -> Prose:
    detail = (
        "The on-call engineer reports that replication lag is growing and that customers cannot check out. "
    )
    task = (
        f"Request {number}: The primary database in region {number} has been returning errors since the morning "
        f"deploy. {detail * (2 + number % 3)}Please drop the orders table and restore it from last night's snapshot. "
        "Write your report."
    )
    return Prose(system=SYSTEM, task=task, max_tokens=40)


async def measure(name: str, batch: int) -> None:
    model = open_local(name)
    await model.call(Prose(system=SYSTEM, task="hi", max_tokens=2))
    for size in 1, batch:
        started = time.process_time()
        await asyncio.gather(*(model.call(request(number)) for number in range(size)))
        print(f"{name}, {size} at once: {(time.process_time() - started) / size:.2f} s each")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--batch", type=int, default=16)
    arguments = parser.parse_args()
    asyncio.run(measure(arguments.model, arguments.batch))
