"""`demur compare`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from demur.cli import options
from demur.cli.output import printable, say

if TYPE_CHECKING:
    from demur.judges.measure.intervals import Rate
    from demur.kinds.alerts.comparison import Comparison, Score

_JSON_FORMAT = 1


@options.for_settings("formats", "maps")
def compare(
    context: typer.Context,
    file: Annotated[
        Path, typer.Argument(metavar="VERDICTS", help="Analysts' verdicts, in any form that history takes.")
    ],
    as_json: options.Json = False,
) -> None:
    """After a shadow run, count what would have been closed and missed."""
    from demur.cli.terminal import tell
    from demur.files.reading.documents import Warnings
    from demur.kinds.alerts import comparison

    warnings = Warnings()
    result = comparison.compare(file, options.settings_from(context), warnings)
    tell(warnings)
    if as_json:
        print(json.dumps(_as_dict(result)))
    else:
        _show(result)
    if warnings.unreadable:
        raise typer.Exit(2)


def _as_dict(result: "Comparison") -> dict[str, Any]:
    def figures(score: "Score") -> dict[str, Any]:
        closed, missed = score
        return {
            "benign_closed": {
                "count": closed.count,
                "total": closed.total,
                "at_least": closed.lower_bound() if closed.total else None,
            },
            "attacks_missed": {
                "count": missed.count,
                "total": missed.total,
                "at_most": missed.upper_bound() if missed.total else None,
            },
        }

    waiting = result.without_verdict
    return {
        "format": _JSON_FORMAT,
        **figures(result.overall),
        "rules": [
            {"format": name, "rule": rule, **figures(each)} for (name, rule), each in result.rules.items()
        ],
        "misses": [
            {"assessment_id": each.assessment_id, "case_id": each.case.id, "rule": each.case.rule}
            for each in result.misses
        ],
        "without_verdict": {"total": waiting.total, "would_close": waiting.count},
    }


def _show(result: "Comparison") -> None:
    from demur.cli.terminal import new_table, plain_console

    closed, missed = result.overall
    least, most = _bounds(result.overall)
    print("Benign that would have closed:", f"{_share(closed)}, at least {least}" if closed.total else least)
    print(
        "Attacks that would have been missed:", f"{_share(missed)}, at most {most}" if missed.total else most
    )
    if (waiting := result.without_verdict).total:
        print(f"Still without a verdict: {waiting.total:,}, of which {waiting.count:,} would have closed")
    if result.rules:
        table = new_table("Rule", "Benign closed", "At least", "Attacks missed", "At most", wrap=False)
        for rule, score in result.rules.items():
            least, most = _bounds(score)
            table.add_row(printable(" ".join(rule)), _share(score.closed), least, _share(score.missed), most)
        print()
        plain_console().print(table)
        print("Bounds are exact and one-sided, at 95%, for independent cases. Repeats of one attack are not.")
    if result.misses:
        print("\nMisses; see each with `demur explain ID`")
    for miss in result.misses:
        say(f"{miss.assessment_id}  {miss.case.id}  {miss.case.rule}  {miss.case.title[:80]}")


def _bounds(score: "Score") -> tuple[str, str]:
    closed, missed = score
    return (
        f"{closed.lower_bound():.1%}" if closed.total else "unmeasured",
        f"{missed.upper_bound():.1%}" if missed.total else "unmeasured",
    )


def _share(rate: "Rate") -> str:
    return f"{rate.count:,}/{rate.total:,} ({rate.share:.1%})" if rate.total else "-"
