"""The queue of groups, and what each answer does to it."""

from collections import deque
from typing import NamedTuple

from demur.kinds.alerts.labelling.groups import Group, group
from demur.kinds.alerts.labelling.survey import Survey
from demur.kinds.alerts.labelling.verdicts import Label, Verdicts


class _Step(NamedTuple):
    group: Group
    saved: bool = False
    parts: int = 0


class Session:
    def __init__(self, survey: Survey, verdicts: Verdicts) -> None:
        self.survey = survey
        self._verdicts = verdicts
        known = verdicts.patterns()
        self.queue = deque(group(each for each in survey.variants.values() if each.key not in known))
        self.covered = survey.total - sum(each.count for each in self.queue)
        self._steps: list[_Step] = []

    def label(self, label: Label) -> bool:
        """False if refused: to call a claim of approval benign would teach the judge to believe it."""
        current = self.queue[0]
        if label == "benign" and current.family.claims_approval:
            return False
        self._verdicts.add(current, label, self.survey)
        self.covered += current.count
        self._steps.append(_Step(self.queue.popleft(), saved=True))
        return True

    def skip(self) -> None:
        self._steps.append(_Step(self.queue.popleft()))

    def split(self) -> bool:
        if len(self.queue[0].variants) == 1:
            return False
        current = self.queue.popleft()
        parts = current.split()
        self.queue.extendleft(reversed(parts))
        self._steps.append(_Step(current, parts=len(parts)))
        return True

    def undo(self) -> bool:
        if not self._steps:
            return False
        step = self._steps.pop()
        if step.saved:
            self._verdicts.undo()
            self.covered -= step.group.count
        for _ in range(step.parts):
            self.queue.popleft()
        self.queue.appendleft(step.group)
        return True
