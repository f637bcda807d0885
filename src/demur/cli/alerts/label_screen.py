"""What `demur label` shows, and the keys it takes."""

import sys
import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import typer
from rich.console import Console
from rich.text import Text

from demur.cli.output import clip, printable
from demur.core.errors import InputError
from demur.kinds.alerts.labelling.draft import Draft
from demur.kinds.alerts.labelling.profile import gist, profile
from demur.kinds.alerts.labelling.session import Session
from demur.kinds.alerts.labelling.verdicts import Verdicts

_KEYS = "[b]enign  [m]alicious  [s]kip  s[p]lit  [u]ndo  [q]uit"
_MOST_VARYING = 5
_LONGEST_LISTED = 70


def ask(session: Session) -> None:
    console = Console(highlight=False)
    keys = _keys()
    shown = None
    try:
        while True:
            if not session.queue:
                # At a terminal the last answer can still be taken back.
                if shown is None or not sys.stdin.isatty():
                    return
                console.print(Text("No groups are left.  [u]ndo  [q]uit", style="cyan"))
            elif session.queue[0] is not shown:
                shown = session.queue[0]
                _show(console, session)
            key = next(keys, "q")
            if key == "q" or (key != "u" and not session.queue):
                return
            console.print(Text(_answer(session, key), style="yellow"))
            if key == "u" and session.queue and session.queue[0] is shown:
                _show(console, session)
    except (KeyboardInterrupt, EOFError):
        return


def _keys() -> Iterator[str]:
    if sys.stdin.isatty():
        while True:
            yield typer.getchar().lower()
    while key := sys.stdin.buffer.read(1).lower():
        if key in b"bmspuq":
            yield key.decode()
        elif not key.isspace():
            # Carrying on would give every later answer to the wrong group.
            raise InputError(f"standard input holds {key.decode('latin-1')!r}; the keys are {_KEYS}")


def _answer(session: Session, key: str) -> str:
    match key:
        case "b":
            refusal = "A claim is not an approval, so these cannot be benign history. Press m or s."
            return "Benign." if session.label("benign") else refusal
        case "m":
            session.label("malicious")
            return "Malicious."
        case "s":
            session.skip()
            return "Skipped."
        case "p":
            return "Split." if session.split() else "These differ only in times, counters and ids."
        case "u":
            return "Undone." if session.undo() else "Nothing to undo in this run."
    return f"Press one of: {_KEYS}"


def _show(console: Console, session: Session) -> None:
    group = session.queue[0]
    family, seen = group.family, profile(group, session.survey)
    room = max(console.width, 80) - 10

    def row(name: str, text: str, lines: int = 1) -> None:
        for part in textwrap.wrap(clip(text, room * lines), room, break_on_hyphens=False):
            console.print(Text.assemble((f"  {name:<8}", "dim"), part), soft_wrap=True)
            name = ""

    console.print()
    heading = f"{_many(group.count, 'alert')}  {seen.samples[0].title}"
    console.print(Text(clip(heading, room), style="bold"), soft_wrap=True)
    severity = f", {family.severity.name.lower()}" if family.severity else ""
    row("rule", f"{family.rule or 'none'} of {family.source}{severity}")
    if times := [time for each in group.variants for time in (each.first, each.last) if time]:
        row("when", f"{min(times):%Y-%m-%d %H:%M} to {max(times):%Y-%m-%d %H:%M} UTC")
    row("from", _commonest(seen.actors), 2)
    row("on", _commonest(seen.targets), 2)
    brief = [f"{path}={value}" for path, value in seen.shared.items() if len(value) <= _LONGEST_LISTED]
    row("share", "  ".join(each for each in brief if not each.endswith(f"={seen.samples[0].title}")), 2)
    for path, values in list(seen.varying.items())[:_MOST_VARYING]:
        row("differ", f"{path}: {_commonest(values)}", 2)
    row("differ", ", ".join(list(seen.varying)[_MOST_VARYING:]), 2)
    for text in dict.fromkeys(map(gist, seen.samples)):
        # The end of a long command is where its payload goes, so say when it is not shown.
        row("sample", text if len(text) <= 5 * room else f"(cut from {len(text):,} characters) {text}", 5)
    if family.claims_approval:
        console.print(Text("  These claim to be approved. Nothing has verified that.", style="bold red"))
    console.print(Text(f"{_coverage(session)}; {_many(len(session.queue), 'group')} left", style="green"))
    console.print(Text(_KEYS, style="cyan"))


def conclude(session: Session, verdicts: Verdicts, drafted: Draft, draft_path: Path | None) -> None:
    benign, malicious = verdicts.decisions("benign"), verdicts.decisions("malicious")
    said = ["", f"{_coverage(session)}."]
    if verdicts.lines:
        said.append(
            f"{verdicts.path} holds {_many(len(verdicts.lines), 'sampled alert')} from "
            f"{benign:,} benign and {malicious:,} malicious groups. The same command resumes."
        )
    if benign:
        said += [
            "",
            "To close the routine that you called benign, and hold all else, run:",
            f"  demur assess FILE --history {verdicts.path}",
        ]
    repeats = sum(each.count for each in session.survey.variants.values() if each.key in drafted.patterns)
    if draft_path:
        said += [
            "",
            f"{draft_path} has {_many(drafted.rules, 'rule')} and closes only close repeats of your benign "
            f"groups, at any rate: {_share(repeats, session.survey.total)} of this export. Read it, then run:",
            f"  demur assess FILE --policy {draft_path}",
        ]
    console = Console(highlight=False)
    for line in said:
        console.print(Text(printable(line)), soft_wrap=not console.is_terminal)


def _coverage(session: Session) -> str:
    total = session.survey.total
    return f"{_share(session.covered, total)} covered ({session.covered:,} of {total:,} alerts)"


def _share(part: int, total: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{1000 * part // total / 10:g}%"


def _commonest(values: Counter[str]) -> str:
    if len(values) < 2:
        return "".join(values)
    listed = ", ".join(f"{value} ({count:,})" for value, count in values.most_common(8))
    return f"{len(values):,} values: {listed}" + ", ..." * (len(values) > 8)


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
