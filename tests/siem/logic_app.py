"""Runs as much of the Logic Apps workflow language as the playbook uses.

It is stricter than Azure: naming a field or an action that does not exist is an error, even after `?`.
"""

import json
import re

FUNCTIONS = {
    "coalesce": lambda *values: next((each for each in values if each is not None), None),
    "empty": lambda value: not value,
    "equals": lambda left, right: left == right,
    "if": lambda test, yes, no: yes if test else no,
    "join": lambda items, separator: separator.join(items),
    "json": json.loads,
    "length": len,
    "less": lambda left, right: left < right,
    "not": lambda value: not value,
    "replace": str.replace,
    "take": lambda items, count: items[:count],
    "toLower": str.lower,
    "trim": str.strip,
    "union": lambda left, right: list(dict.fromkeys(left + right)),
}


class CallError(Exception):
    pass


class Run:
    def __init__(self, call, **values):
        """`call` makes each action's request. `values` are more functions, such as `triggerBody`."""
        self._call, self._bodies, self._statuses, self._item = call, {}, {}, None
        self._functions = FUNCTIONS | values
        self._functions |= {
            "actions": lambda name: {"status": self._statuses[name]},
            "body": self._bodies.__getitem__,
            "item": lambda: self._item,
        }

    def scope(self, actions):
        """A failure counts unless a later action runs on it. Actions must be listed in order."""
        unhandled = set()
        for name, action in actions.items():
            assert action["runAfter"].keys() <= actions.keys()
            self._statuses[name], self._bodies[name] = "Skipped", None
            if all(self._statuses[earlier] in wanted for earlier, wanted in action["runAfter"].items()):
                unhandled -= action["runAfter"].keys()
                try:
                    self._bodies[name], self._statuses[name] = self._act(name, action), "Succeeded"
                except CallError:
                    self._statuses[name] = "Failed"
                    unhandled.add(name)
        if unhandled:
            raise CallError

    def _act(self, name, action):
        match action["type"]:
            case "Http" | "ApiConnection" | "Wait" | "Terminate":
                return self._call(name, action["type"], self._value(action["inputs"]))
            case "Scope":
                return self.scope(action["actions"])
            case "If":
                holds = all(left == right for left, right in self._pairs(action["expression"]["and"]))
                return self.scope((action if holds else action["else"])["actions"])
            case "Until":
                for _ in range(action["limit"]["count"]):
                    self.scope(action["actions"])
                    if self._value(action["expression"]):
                        break
                return None
        inputs, results = action["inputs"], []
        for item in self._value(inputs["from"]):
            self._item = item
            if action["type"] == "Select":
                results.append(self._value(inputs["select"]))
            elif self._value(inputs["where"]):
                results.append(item)
        return results

    def _pairs(self, tests):
        return [map(self._value, each["equals"]) for each in tests]

    def _value(self, given):
        if isinstance(given, dict):
            return {key: self._value(each) for key, each in given.items()}
        if not isinstance(given, str):
            return given
        if re.match(r"@\w", given):
            return self._evaluate(given[1:])
        parts = re.split(r"@\{(.*?)\}", given)
        parts[1::2] = ["" if each is None else str(each) for each in map(self._evaluate, parts[1::2])]
        return "".join(parts)

    def _evaluate(self, expression):
        tokens = re.findall(r"'[^']*'|\w+|\S", expression)[::-1]
        value = self._term(tokens)
        assert not tokens, expression
        return value

    def _term(self, tokens):
        word = tokens.pop()
        if word[0] == "'":
            return word[1:-1]
        if word.isdecimal() or word == "null":
            return json.loads(word)
        arguments = []
        while tokens.pop() != ")":
            if tokens[-1] != ")":
                arguments.append(self._term(tokens))
        value = self._functions[word](*arguments)
        while tokens and tokens[-1] in "?[":
            optional = tokens.pop() == "?" and tokens.pop()
            key = self._term(tokens)
            assert tokens.pop() == "]"
            value = None if optional and value is None else value[key]
        return value
