"""Marks the alerts that a list names."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from demur.core.case import Case
from demur.core.errors import ConfigurationError
from demur.core.findings import Code, Finding
from demur.core.memo import Memo
from demur.files.reading.documents import Warnings
from demur.files.text import one_line
from demur.kinds.alerts.lists.assets import Assets, read_assets
from demur.kinds.alerts.lists.indicators import Indicators, read_indicators
from demur.kinds.alerts.lists.tokens import tokens_of, urls_in
from demur.kinds.interface import Lists, list_files, unlisted
from demur.settings import Settings

_MOST_URLS = 5000
_MOST_FINDINGS = 5
"""Of each code. One holds the alert; a few more help its reviewer."""


class AlertLists(Lists):
    def __init__(self, assets: Mapping[Path, Assets], indicators: Mapping[Path, Indicators]) -> None:
        self.assets, self.indicators = assets, indicators
        self._critical = Memo[str, str | None](
            lambda name: next(filter(None, (each.matching(name) for each in assets.values())), None),
            lambda name: len(name) + 100,
            1 << 20,
        )

    def with_file(self, setting: str, path: Path, warnings: Warnings) -> "AlertLists":
        if setting == "assets":
            assets, in_force = read_assets(path, warnings), self.assets.get(path)
            # Any word may be a host's name, so only this tells an unfamiliar error message from a list.
            if assets and in_force and not assets.keeps_any_of(in_force):
                raise ConfigurationError(
                    f"{path}: it keeps none of the assets in force, as when a download fails; "
                    "if that is meant, save it once with one of them still in it, or restart"
                )
            return AlertLists({**self.assets, path: assets}, self.indicators)
        return AlertLists(self.assets, {**self.indicators, path: read_indicators(path, warnings)})

    def marked(self, case: Case) -> Case:
        case = unlisted(case)  # A case from the ledger still bears the marks of that day's lists.
        found = (
            *islice(self._on_assets(case) if self.assets else (), _MOST_FINDINGS),
            *islice(self._on_indicators(case) if self.indicators else (), _MOST_FINDINGS),
        )
        return replace(case, findings=(*case.findings, *found)) if found else case

    def _on_assets(self, case: Case) -> Iterator[Finding]:
        parties = [party.names for party in (*case.targets, *case.actors)]
        if not case.targets:  # The format does not say what the alert is on, so any value may.
            parties += [(item.value,) for item in case.evidence]
        first = (next(filter(None, map(self._critical.__getitem__, names)), None) for names in parties)
        for entry in dict.fromkeys(filter(None, first)):
            yield Finding(Code.CRITICAL_ASSET, entry)

    def _on_indicators(self, case: Case) -> Iterator[Finding]:
        texts, seen = list(_texts(case)), set[str]()
        for indicators in self.indicators.values():
            for entry, place in _matches(indicators, texts):
                if entry not in seen:
                    seen.add(entry)
                    yield Finding(Code.KNOWN_INDICATOR, f"{entry}, in {one_line(place, 100)}")


def _matches(indicators: Indicators, texts: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    urls = 0
    for place, text in texts:
        if not (tokens := tokens_of(text)):
            continue
        yield from ((entry, place) for entry in map(indicators.find, tokens) if entry)
        for keys in () if indicators.url_hosts.isdisjoint(tokens) else urls_in(text, indicators.url_hosts):
            if (urls := urls + 1) > _MOST_URLS:
                yield f"too many URLs on hosts of {one_line(indicators.path.name, 100)} to check", place
                return
            yield from ((entry, place) for entry in map(indicators.find, keys) if entry)


def load_lists(settings: Settings, warnings: Warnings) -> AlertLists:
    lists = AlertLists({}, {})
    for setting, path in list_files(settings):
        lists = lists.with_file(setting, path, warnings)
    return lists


def _texts(case: Case) -> Iterator[tuple[str, str]]:
    values = {item.id: item.value for item in case.evidence}
    yield from ((item.id, item.value) for item in case.evidence)
    yield from (("a party", name) for party in (*case.actors, *case.targets) for name in party.names)
    yield "the title", case.title
    # Sensors split a request into host and path, and a listed URL has both.
    paths = [
        value for name, value in values.items() if value[:1] == "/" and _ends(name, "url", "uri", "path")
    ]
    hosts = [value for name, value in values.items() if paths and _ends(name, "host", "hostname", "domain")]
    yield from (("the request", host + path) for host in hosts[:8] for path in paths[:8])


def _ends(name: str, *words: str) -> bool:
    return name.lower().removesuffix(".original").endswith(words)
