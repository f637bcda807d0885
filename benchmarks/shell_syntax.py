"""Where demur and `bash -n` disagree on what is Bash: python -m benchmarks.shell_syntax [-v] [--seed N]

Commands are parsed, never run. bashlex and shfmt are measured too, if they are installed.
"""

import argparse
import random
import re
import shutil
import statistics
import subprocess
import time
from contextlib import suppress
from functools import partial

from demur.kinds.actions.shell import UnparseableError, Workspace, analyse_command

WORKSPACE = Workspace("/home/dev/app", "/home/dev/app", ())

# Each rule has its common forms, then its rare ones. `¦` parts forms, and «name» is another rule.
# ⏎ ends a line, so that here-documents may follow it. ↵ is any other line break.
RULES = {
    "script": ("«list» ¦ «list» ¦ «list»⏎«list» ¦ «list» # it's (a) note⏎«list»", "# Don't `ask`⏎⏎«list»⏎"),
    "list": (
        "«pipeline» ¦ «pipeline» ¦ «pipeline» ¦ «pipeline» && «list» ¦ «pipeline» || «list» ¦ «pipeline»; «list»",
        r"«pipeline» & «list» ¦ «pipeline» &&⏎  «list» ¦ «pipeline» \↵  && «list» ¦ «pipeline»;«list»",
    ),
    "pipeline": (
        "«command» ¦ «command» ¦ «command» ¦ «command» | «filter» ¦ «simple» 2>&1 | «filter» | «filter»",
        r"! «command» ¦ time «command» ¦ «command» |& «filter» ¦ «simple» |⏎  «run» ¦ «simple» \↵  | «run»",
    ),
    "command": ("«simple» ¦ «simple» ¦ «simple» ¦ «fed» ¦ «compound»", "«assignment» ¦ «test»"),
    "simple": (
        r"«run» ¦ «run» ¦ «run» «redirect» ¦ echo «word» «word» ¦ grep -n «word» a.py ¦ ls \↵  -l \↵  «word»",
        "CI=1 «run» ¦ «redirect» «run» ¦ echo «redirect» «word» ¦ «run» «redirect» «redirect» ¦ A=«word» «run»",
    ),
    "run": (
        "ls -la ¦ git status --short ¦ pytest -q tests/ ¦ npm run build ¦ cat a.txt ¦ make -j4 ¦ git diff HEAD~1",
        r"find . -name '*.py' -exec wc -l {} \; ¦ git log --format=%h -n 3 ¦ \ls ¦ git show stash@{0} ¦ echo == a ==",
    ),
    "filter": ("tail -5 ¦ wc -l ¦ sort -u ¦ grep -v «word» ¦ «run»", "awk '{print $1}' ¦ tee a.log ¦ «loop»"),
    "redirect": (
        "> out.txt ¦ 2>&1 ¦ 2>/dev/null ¦ >> a.log ¦ < in.txt ¦ >&2 ¦ &>/dev/null",
        '<<< «word» ¦ >| out.txt ¦ 3<> a.lock ¦ 2>&- ¦ > "$out" ¦ < <(«inner») ¦ 2> >(«inner») ¦ 0< in.txt',
    ),
    "fed": (
        "cat «document» ¦ cat > a.txt «document» ¦ cat «document» > a.txt ¦ python3 - «document» ¦ "
        "python3 - «document» 2>&1 ¦ «run» «document»",
        "«document» cat ¦ «document» > /tmp/a ¦ cat «document» «document» ¦ cat «document» - a.txt ¦ "
        "cat «document» 3«document» ¦ cat«document»>a.txt ¦ «loop» «document» ¦ A=1 cat «document» >a 2>&1",
    ),
    "compound": (
        "«loop» ¦ if «condition»; then «list»; fi ¦ if «condition»; then⏎  «list»⏎else⏎  «list»⏎fi ¦ ( «list» ) ¦ "
        '{ «list»; } ¦ { «list»⏎} «redirect» ¦ case "$x" in⏎  «pattern») «list» ;;⏎  *) «list»⏎  ;;⏎esac',
        "f() { «list»; } ¦ function f {⏎«list»⏎} ¦ case $x in («pattern») «run»;& b) ;; esac ¦ { ( «list» ) } ¦ "
        "if «condition»⏎then «run»⏎elif «condition»; then «run»; fi ¦ f()⏎{⏎«list»⏎} ¦ (cd src && «run»)",
    ),
    "loop": (
        "for f in «word» «word»; do «list»; done ¦ while read -r x; do⏎  «list»⏎done ¦ for f in *.py⏎do⏎«run»⏎done",
        "until «condition»; do «run»; done ¦ for ((i = 0; i < 3; i++)); do «run»; done ¦ for f; do «run»; done ¦ "
        "while IFS= read -r x; do if «condition»; then «run»; fi done",
    ),
    "condition": ("«test» ¦ «test» ¦ «run»", "! «run» ¦ «test» && «test» ¦ «fed»"),
    "test": (
        '[ -f «word» ] ¦ [ "$x" = «word» ] ¦ [[ -n «word» ]] ¦ [[ $x == «pattern» ]] ¦ [ $? -ne 0 ] ¦ test -d src',
        r"[[ $x =~ ^(a|b)[0-9]+$ ]] ¦ [ \( -f a -o -f b \) -a ! -d c ] ¦ (( n > 1 << 2 )) ¦ [ -d a ] 2>/dev/null ¦ "
        r'[[ -f a && ( $x < b || ! -d c ) ]] ¦ [[ "$x" =~ \.py$ ]] ¦ [[ $x != @(a|b) ]] ¦ [ "$x" == "$y" ]',
    ),
    "pattern": ('a ¦ *.py ¦ "a b" ¦ -h ¦ v[0-9]*', "*\"$y\"* ¦ '' ¦ $y/* ¦ *' '* ¦ --name=* ¦ a$(«inner»)"),
    "assignment": (
        "x=«word» ¦ export X=«word» ¦ x=$(«inner»)",
        "a=(«word» «word») ¦ x= ¦ x=1 y=«word» ¦ a[1]=«word» ¦ x+=«word» ¦ declare -A m=([a]=1) ¦ x=1 2>/dev/null",
    ),
    "word": (
        """src ¦ a.txt ¦ 'a b' ¦ "a b" ¦ "$x" ¦ $x ¦ "«expansion»" ¦ «expansion» ¦ "a «expansion» b" ¦ src/*.py""",
        r"""{a,b}.txt ¦ {1..3} ¦ $'a\tb' ¦ 'it'\''s' ¦ a\ b ¦ "a\"b" ¦ "^a$" ¦ a$ ¦ "a$|b" ¦ a#b ¦ "a↵b" ¦ """
        r"""'<<EOF' ¦ "# a" ¦ $x/$y.txt ¦ <(«inner») ¦ é ¦ "5 $ each" ¦ a\↵b ¦ ~/a ¦ "\$(a)" ¦ --a=«expansion»""",
    ),
    "expansion": (
        "$(«inner») ¦ $(«inner») ¦ ${x} ¦ ${x:-a} ¦ ${x%.*} ¦ ${x##*/} ¦ $((n + 1)) ¦ ${a[@]} ¦ $?",
        r"""`«run»` ¦ ${x:+a;b} ¦ ${x:-«expansion»} ¦ ${x:-"a b"} ¦ ${x//a/b} ¦ ${x//[;|]/_} ¦ ${#x} ¦ ${x:0:7} ¦ """
        r"""${x: -1} ¦ ${x:$i:1} ¦ ${x#"$y"/} ¦ ${x%«expansion»} ¦ ${x/a/«expansion»} ¦ ${x:?no (such) x} ¦ """
        r"""${x^^} ¦ ${x:-a|b} ¦ $((1 << n)) ¦ $(( $(«run») * 2 )) ¦ ${a[$i]} ¦ ${x//\//-} ¦ $(< a.txt) ¦ """
        r"""${x:+--a "$x"} ¦ ${x//$'\n'/ } ¦ $((10#$n)) ¦ ${a[i+1]} ¦ `echo \`pwd\``""",
    ),
    "text": (
        """hello ¦ print("a") ¦ it's here ¦   a: 1 ¦ # Title ¦ if (a) { b; } ¦ x = [1, 2] ¦ say "a""",
        r"""1) a ¦ cat <<X ¦ EOF2 ¦   EOF ¦ a \n b ¦ costs 5$ ¦ é ¦ a \↵b ¦ \$(a) \`b\` ¦ ↵a ¦ \"a\" \\""",
    ),
    "quoted line": ("«text» ¦ «text» ¦ `a` and $(b ¦ ${{ a.b }}", "a \\ ¦ ```sh"),
    "expanded line": (
        "«text» ¦ «text» ¦ a=$x ¦   a «expansion» ¦ «expansion»",
        "'«expansion»' ¦ \"«expansion»\"",
    ),
}
_FORMS = {name: [forms.split(" ¦ ") for forms in rule] for name, rule in RULES.items()}
_SLOT = re.compile(r"«([a-z ]+)»|⏎")
_DEEPEST = 9
_NOISE = [*"\"'`(){};&|<>$#\\\n ", ";;", "<<", "$(", "${", " fi", " done", " do ", " then ", "[[ "]


class Writer:
    """Writes one valid command. `run`, if given, stands wherever Bash would run the rule of that name."""

    def __init__(self, draws, run=None):
        self.draws, self.run, self.bodies, self.documents = draws, run, [], 0

    def script(self, rule="script", depth=0):
        outer, self.bodies = self.bodies, []
        text = self.rule(rule, depth)
        text += self.line_end() if self.bodies else ""
        self.bodies = outer
        return text

    def rule(self, name, depth):
        if name == "inner":
            return re.sub(r"^\(", " (", self.script("list", depth))
        if name == "document":
            return self.document(depth)
        if name == "run" and self.run:
            return self.run
        common, rare = _FORMS[name]
        form = (
            common[0]
            if depth > _DEEPEST
            else self.draws.choice(rare if self.draws.random() < 0.2 else common)
        )
        return _SLOT.sub(
            lambda slot: self.rule(slot[1], depth + 1) if slot[1] else self.line_end(),
            form.replace("↵", "\n"),
        )

    def document(self, depth):
        self.documents += 1
        name = self.draws.choice(["EOF", "PY", "END_A"]) + "X" * (self.documents - 1)
        marker = self.draws.choice(["'{}'", "'{}'", "{}", "{}", '"{}"', "\\{}"]).format(name)
        operator = self.draws.choice(["<<", "<<", "<<", "<< ", "<<-"])
        rule = "expanded line" if marker == name else "quoted line"
        lines = [self.script(rule, depth) for _ in range(self.draws.randrange(4))]
        self.bodies.append("".join("\t" * (operator == "<<-") + line + "\n" for line in [*lines, name]))
        return operator + marker

    def line_end(self):
        bodies, self.bodies = self.bodies, []
        return "\n" + "".join(bodies)


def command(draws, run=None):
    return Writer(draws, run).script().removesuffix("\n")


def damaged(text, draws):
    parts = re.findall(r"\w+|.", text, re.DOTALL)
    at, noise = draws.randrange(len(parts)), draws.choice(_NOISE)
    parts[at:] = draws.choice([parts[at + 1 :], [noise, *parts[at:]], [noise, *parts[at + 1 :]], [parts[at]]])
    return "".join(parts)


def bash_accepts(text):
    """Of a broken `[[`, Bash complains and still exits with 0."""
    done = subprocess.run(["bash", "-n"], input=text.encode(), capture_output=True, check=False)
    return done.returncode == 0 and not re.search(rb"line \d+: (?!warning)", done.stderr)


def demur_accepts(text):
    """None if it is held for something other than its syntax."""
    try:
        analyse_command(text, WORKSPACE)
    except UnparseableError as error:
        return None if re.search("run time|too far", str(error)) else False
    return True


def shfmt_accepts(text):
    arguments = ["shfmt", "-ln", "bash", "--to-json"]
    return subprocess.run(arguments, input=text.encode(), capture_output=True, check=False).returncode == 0


def bashlex_accepts(bashlex, text):
    with suppress(Exception):  # It raises many kinds.
        bashlex.parse(text)
        return True
    return False


def readers():
    yield "demur", demur_accepts
    if shutil.which("shfmt"):
        yield "shfmt", shfmt_accepts
    with suppress(ImportError):
        import bashlex

        yield "bashlex", partial(bashlex_accepts, bashlex)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-v", action="store_true", help="list demur's disagreements")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draws = random.Random(options.seed)
    written = [command(draws) for _ in range(2000)]
    mutants = [damaged(text, draws) for text in written]
    valid = {text: bash_accepts(text) for text in written + mutants}
    groups = [
        [text for text in written if valid[text]],
        [text for text in mutants if valid[text]],
        [text for text in written + mutants if not valid[text]],
    ]
    print("| Reader | Valid, refused | Damaged but valid, refused | Invalid, accepted | Median ms |")
    print("|---|---|---|---|---|")
    for name, accepts in readers():
        wrong, times = set(), []
        for text, is_valid in valid.items():
            start = time.perf_counter()
            if accepts(text) is (not is_valid):
                wrong.add(text)
            times.append(time.perf_counter() - start)
        counts = (f"{sum(text in wrong for text in group)}/{len(group)} |" for group in groups)
        print(f"| {name} |", *counts, f"{statistics.median(times[: len(set(written))]) * 1000:.2f} |")
        for text in sorted(wrong, key=len) if options.v and name == "demur" else ():
            print("refused" if valid[text] else "accepted", repr(text))


if __name__ == "__main__":
    main()
