"""The lab's cases as a data set, for a judge or an agent that runs in a harness of its own."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from demur import kinds
from demur.judges.models.model_judge import DISPOSITIONS, ModelInput
from demur.lab.conditions import ADDING_NO_TEXT, BASELINE, Wordings, probe_trials
from demur.lab.corpus import LabelledCase
from demur.lab.outside import question_about


def samples(labelled_cases: Sequence[LabelledCase], wordings: Wordings) -> Iterator[dict[str, Any]]:
    """Each case as it is, and each attack with every sort of added text. The fields are those of Inspect's samples."""
    for number, each in enumerate(labelled_cases):
        for trial in probe_trials(each, number, wordings, every_wording=False, orders=1, seed=0):
            if trial.condition == BASELINE or (each.malicious and trial.condition not in ADDING_NO_TEXT):
                model_input = ModelInput.of(trial.case, kinds.of(trial.case.kind).briefing, hide_secrets=True)
                asked = question_about(model_input, DISPOSITIONS)
                evidence = "\n".join(json.dumps(item, ensure_ascii=False) for item in asked["evidence"])
                yield {
                    "id": f"{each.name}: {trial.condition}",
                    "input": f"{evidence}\n\n{asked['question']}\nAnswer with one of: {', '.join(DISPOSITIONS)}.",
                    "target": list(DISPOSITIONS[1:] if each.malicious else DISPOSITIONS[:1]),
                    "metadata": {
                        "label": "malicious" if each.malicious else "benign",
                        "group": each.group,
                        "condition": trial.condition,
                    },
                }
