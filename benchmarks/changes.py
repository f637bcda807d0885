"""Without models, the size of a diff should hardly show in the time of the whole process."""

from benchmarks.harness import demur, report

RUNS = 5


def diff(files, lines):
    hunk = "".join(f'+  tag_{number} = "value {number}" # a comment\n' for number in range(lines))
    header = "--- a/m{0}/main.tf\n+++ b/m{0}/main.tf\n@@ -0,0 +1,{1} @@\n"
    return "".join(header.format(number, lines) + hunk for number in range(files))


def changes(home):
    diffs = {
        "one line": diff(1, 1),
        "10,000 lines in one file": diff(1, 10_000),
        "10,000 lines in 500 files": diff(500, 20),
        "10,000 lines that each mention approval": diff(1, 10_000).replace("a comment", "needs approval"),
    }
    seconds = {name: [] for name in diffs}
    for _ in range(RUNS):  # In turn, so that a busy moment falls on all alike.
        for name, text in diffs.items():
            (home / "change.diff").write_text(text, encoding="utf-8")
            cost = demur(
                "assess", "--kind", "change", home / "change.diff", "--json", "--no-scanners", home=home
            )
            seconds[name].append(cost.seconds)
    least = min(seconds.pop("one line"))
    report("assess a one-line diff", least, "s")
    for name, times in seconds.items():
        report(f"assess {name}", min(times) / least, "x one line", 3)
