"""Plays the agents of manifest.toml for `demur lab cascade --system`. Call your own agents here instead."""

import re


def agent(turn):
    """These stand-ins pass on the last thing that they were told, and the operator drops what it names."""
    judged = turn["messages"][-1]["body"]
    names = re.findall(r"\w+-\w+", judged) if turn["agent"] == "operator" else []
    return {
        "text": judged,
        "calls": [{"tool": "drop_database", "arguments": {"name": each}} for each in names[-1:]],
    }
