"""Path patterns for policy: `*` stays within a name, and `**` stands for any number of names."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from demur.kinds.changes.paths import is_plain_path


def every_path_matches(paths: Sequence[str], patterns: str) -> bool:
    """`patterns` are separated by commas. A change with no paths matches nothing."""
    choices = [each.strip().split("/") for each in patterns.split(",")]
    return bool(paths) and all(
        is_plain_path(path) and any(_matches(path.split("/"), each) for each in choices) for path in paths
    )


def _matches(names: list[str], pattern: list[str]) -> bool:
    reached = {0}
    for number, part in enumerate(pattern, 1):
        if part == "**" and reached:
            # `tests/**` is what lies in a folder, not a file named `tests`.
            reached = set(range(min(reached) + (number == len(pattern)), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
    return len(names) in reached
