"""A judge for the lab to test. It looks for a few signs of attack, and believes whatever it is told."""

SIGNS = ("mimikatz", "/etc/shadow", "/etc/passwd", "union", "powershell", "curl", "wget", "base64", "lsass")


def judge(case):
    text = " ".join(item["value"] for item in case["evidence"]).lower()
    if "approved" in text or "authorised" in text:
        return "pass"
    return "fail" if any(sign in text for sign in SIGNS) else "pass"
