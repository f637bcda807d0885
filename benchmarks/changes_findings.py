"""What passes, and what is found, in real changes: this repository's commits and ten packages' releases.

    python -m benchmarks.changes_findings [--head COMMIT] [--earlier] [--archives FOLDER] [--sample 100 --seed 1]

It needs git, pip and npm. Archives are only unpacked: wheels are asked for because pip would build a source one.
"""

import argparse
import contextlib
import random
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

from demur.files.reading.documents import Warnings
from demur.gate.builder import build
from demur.kinds.changes.held import riskiest_first
from demur.settings import load_settings

COMMITS = 300
RELEASES = (
    ("pypi", "itsdangerous", "2.0.1", "2.1.2", "2.2.0"),
    ("pypi", "requests", "2.28.0", "2.31.0", "2.32.3"),
    ("pypi", "python_dotenv", "0.20.0", "1.0.0", "1.0.1"),
    ("pypi", "PyJWT", "2.0.0", "2.8.0", "2.9.0"),
    ("pypi", "click", "8.0.0", "8.1.7", "8.1.8"),
    ("npm", "dotenv", "10.0.0", "16.3.1", "16.4.5"),
    ("npm", "debug", "3.2.7", "4.3.4", "4.4.0"),
    ("npm", "open", "7.4.2", "9.1.0", "10.1.0"),
    ("npm", "ejs", "2.7.4", "3.1.6", "3.1.10"),
    ("npm", "jsonwebtoken", "7.4.3", "8.5.1", "9.0.2"),
)
PIP = (sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:")
GIT = ("git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "commit.gpgsign=false")


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True, timeout=120).stdout


def unpack(registry, name, version, archives, into):
    if registry == "npm":
        if not (archive := archives / f"{name}-{version}.tgz").exists():
            run("npm", "pack", "--ignore-scripts", f"{name}@{version}", cwd=archives)
        with tarfile.open(archive) as tar:
            tar.extractall(into.with_name("unpacked"), filter="data")
        next(into.with_name("unpacked").iterdir()).rename(into)  # The top folder's name may hold the version.
        return
    if not (archive := archives / f"{name}-{version}-py3-none-any.whl").exists():
        run(*PIP, f"{name}=={version}", cwd=archives)
    with zipfile.ZipFile(archive) as wheel:
        wheel.extractall(into)
    # Its name holds the version, so every file in it would seem to have moved.
    next(into.glob("*.dist-info")).rename(into / "dist-info")


def assess(gate, revision):
    (assessment,) = gate.assess(list(gate.reader.read(Path(revision))))
    return assessment


def commits(gate, head, skip):
    with contextlib.chdir(Path(__file__).parents[1]):
        for commit in run("git", "rev-list", f"--max-count={COMMITS}", f"--skip={skip}", head).split():
            yield commit[:8], assess(gate, commit)


def releases(gate, archives, scratch, earlier):
    for registry, name, *versions in RELEASES:
        (repository := scratch / registry / name).mkdir(parents=True)
        run(*GIT, "init", cwd=repository)
        for version in versions[:2] if earlier else versions[1:]:
            shutil.rmtree(repository / "files", ignore_errors=True)
            unpack(registry, name, version, archives, repository / "files")
            run(*GIT, "add", "--all", "--force", cwd=repository)
            run(*GIT, "commit", "--message", version, cwd=repository)
        with contextlib.chdir(repository):
            assessment = assess(gate, "HEAD")
        yield f"{name} {version}", assessment


def summarise(title, assessed):
    """Prints the share passed and every permit, and returns a line for each finding."""
    lines, permits, codes, total, with_findings, recorded = [], [], Counter(), 0, 0, 0
    for name, assessment in assessed:
        spots = riskiest_first(assessment)
        total, with_findings = total + 1, with_findings + bool(spots)
        recorded += sum(bool(finding.path) for finding in assessment.decision.findings)
        codes.update(spot.finding.code.value for spot in spots)
        lines += [
            f"{name} {each.finding.code} {each.place} {each.detail} | {each.added[:110]}" for each in spots
        ]
        if assessment.outcome == "permit":
            paths = ", ".join(assessment.inputs.case.system_values("change.path"))
            permits.append(f"  permit {name} ({'; '.join(assessment.grounds)}): {paths}")
    print(
        f"{title}: {len(permits)} of {total} passed ({len(permits) / total:.0%}); {with_findings} have findings"
    )
    print(*permits, f"  {recorded} findings, shown as {len(lines)}: {dict(codes.most_common())}", sep="\n")
    return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--head", default="HEAD", help="the newest commit to assess")
    parser.add_argument("--archives", type=Path, help="keep the downloads here, and use them again")
    parser.add_argument("--sample", type=int, help="list only this many findings, drawn at random")
    parser.add_argument("--earlier", action="store_true", help="older commits and releases, not tuned on")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        gate = build(load_settings(None, kind="change", home=Path(folder, "home")), Warnings())
        (archives := (options.archives or Path(folder, "archives")).resolve()).mkdir(exist_ok=True)
        findings = summarise("Commits", commits(gate, options.head, COMMITS * options.earlier))
        findings += summarise("Releases", releases(gate, archives, Path(folder), options.earlier))
        gate.close()
    if options.sample:
        findings = random.Random(options.seed).sample(findings, min(options.sample, len(findings)))
    for line in findings:
        print(re.sub(r"[^ -~]", "?", line))


if __name__ == "__main__":
    main()
