import random
from datetime import UTC, datetime, timedelta

from demur.core.case import Case, Evidence, Origin, Precedent

PAGES = [
    "pricing",
    "about",
    "careers",
    "blog",
    "contact",
    "news",
    "help",
    "docs",
    "status",
    "team",
    "press",
    "events",
    "terms",
    "shop",
    "cart",
    "faq",
]
BROWSERS = ["Firefox on Linux", "Safari on iPhone", "Chrome on Windows", "uptime monitor"]
PROBES = ["../../etc/passwd", "union select password", "wget payload | sh", "<script>alert(cookie)"]
TOOLS = ["sqlmap", "nikto scanner", "gobuster", "nuclei exploit"]


def request(url, agent="Firefox on Linux", *, rule="100", sensor="edge", minute=0, extra=()):
    time = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(minutes=minute)
    evidence = (
        Evidence("time", time.isoformat(), Origin.SYSTEM, volatile=True),
        Evidence("rule", rule, Origin.SYSTEM),
        Evidence("url", url),
        Evidence("agent", agent),
        *extra,
    )
    return Case(id=f"case-{minute}", evidence=evidence, format="web", sensor=sensor, rule=rule, time=time)


def web_history(size=150, share=0.3):
    """Made-up requests, evenly mixed in time."""
    draw = random.Random(0)
    history = []
    for minute in range(size):
        url = "/" + "/".join(draw.sample(PAGES, 2))
        malicious = int((minute + 1) * share) > int(minute * share)
        if malicious:
            case = request(f"{url}?q={draw.choice(PROBES)}", draw.choice(TOOLS), minute=minute)
        else:
            case = request(f"{url}?q={draw.choice(PAGES)}", draw.choice(BROWSERS), minute=minute)
        history.append(Precedent(case, malicious))
    return history
