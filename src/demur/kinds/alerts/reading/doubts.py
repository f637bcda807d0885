"""Which of a map's doubts a record raises."""

from collections.abc import Iterable

from msgspec.structs import replace

from demur.files.reading.fields import Fields, beneath
from demur.kinds.alerts.reading.patterns import Matcher
from demur.kinds.alerts.reading.trust_map import Doubt, When, listed


class Doubts:
    def __init__(self, doubts: Iterable[Doubt]) -> None:
        self.all = list(doubts)
        self._tests = [(Matcher(each.when), Matcher(each.unless), each.unless_equal) for each in self.all]

    def raised(self, fields: Fields) -> tuple[int, ...]:
        """Their positions in `all`."""
        raised = [
            at
            for at, (applies, excepted, pairs) in enumerate(self._tests)
            if applies(fields)
            and not excepted(fields)
            and not any(fields.get(one) and fields[one] == fields.get(other) for one, other in pairs)
        ]
        return tuple(raised)


def moved(doubt: Doubt, under: str) -> Doubt:
    """The same doubt, for a record that another carries under a field."""

    def conditions(when: When) -> When:
        return [{beneath(under, path): values for path, values in each.items()} for each in listed(when)]

    return replace(
        doubt,
        when=conditions(doubt.when),
        unless=conditions(doubt.unless),
        unless_equal=[(beneath(under, one), beneath(under, other)) for one, other in doubt.unless_equal],
        untrusted=[beneath(under, path) for path in doubt.untrusted],
    )
