"""Records for the service's tests. Under the policy of `start_api`, rule 100 is closed and rule 666 denied."""

WIPE = {"tool": "wipe", "agent": "janitor", "arguments": {"table": "orders"}}


def alert(name, rule="200", text="Failed password", host="web-1", severity="low"):
    evidence = [{"id": "host", "value": host, "origin": "system"}, {"id": "log", "value": text}]
    return {
        "demur_case": 1,
        "id": name,
        "rule": rule,
        "severity": severity,
        "target": ["host"],
        "evidence": evidence,
    }
