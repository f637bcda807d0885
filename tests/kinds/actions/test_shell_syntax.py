"""Commands here are strings to classify. None is ever run."""

import random
import time
from contextlib import suppress

import pytest

from benchmarks.shell_syntax import WORKSPACE, command, demur_accepts
from demur.kinds.actions.shell import UnparseableError, analyse_command


@pytest.fixture(autouse=True)
def home(monkeypatch):
    monkeypatch.setenv("HOME", "/home/dev")


def table(text):
    return [line.strip().replace("⏎", "\n").replace("⇥", "\t") for line in text.strip().splitlines()]


HARMLESS = table(r"""
    python3 - <<'EOF' 2>&1 | tail -5⏎print(1)⏎EOF
    << 'EOF' > /tmp/scratch.ts⏎hello⏎EOF
    cat <<EOF; ls⏎rm -rf src⏎EOF
    cat <<EOF &⏎rm -rf src⏎EOF
    cat <<A <<'B'⏎rm -rf src⏎A⏎$(rm -rf src)⏎B
    sh <<A <<B⏎rm -rf src⏎A⏎ls⏎B
    cat <<E"O"F⏎$(rm -rf src)⏎EOF
    cat <<EOF⏎\$(rm -rf src) "a" \`rm -rf src\`⏎ EOF⏎rm -rf src⏎EOF
    echo "$(cat <<'EOF'⏎1) it's⏎EOF)"
    cd src && cat <<'EOF' 2>&1 | sh⏎ls⏎EOF
    echo ${x:+a;b} "${x//[;|]/_}" ${x:$i:1} ${x#"$y"/} ${x:-; rm -rf src}
    echo == a == "^a$" $((1 << 2))
    x=1 2>/dev/null
    echo a.$$ a$? a$! a$# a$@ a$* a$- a$1 "a$$"
    d=/tmp/a && cat <<<a && rm -rf $d
    [ \( -f a -o -f b \) ] && [ -z "$API_KEY" ] && [[ -n "${API_KEY:-}" ]]
    [[ $x =~ ^(a|b c)$ ]]
    if ls; then { (ls) } fi
    ! { ls; }; time for f in a; do ls; done
    echo "$(case a in a) ls;; esac)"
""")
DESTROYS = table(r"""
    cat <<EOF; rm -rf src⏎a⏎EOF
    cat <<EOF & rm -rf src⏎a⏎EOF
    rm <<EOF -rf src⏎a⏎EOF
    cat <<A <<B⏎a⏎A⏎$(rm -rf src)⏎B
    sh <<A <<B⏎ls⏎A⏎rm -rf src⏎B
    sh 0<<A⏎rm -rf src⏎A
    sh <<-A⏎⇥cat <<B⏎⇥B⏎⇥rm -rf src⏎⇥A
    cat <<'A'⏎a\⏎A⏎rm -rf src
    cat <<A⏎a\\⏎A⏎rm -rf src
    cat <<A⏎'$(rm -rf src)'⏎A
    cat <<A⏎$\⏎(rm -rf src)⏎A
    cat <<A "⏎A⏎"; rm -rf src⏎A
    cat <<A # \⏎A⏎rm -rf src
    ls # <<A⏎rm -rf src⏎A
    echo '<<A' "<<A" \<\<A ${x:-<<A}⏎rm -rf src⏎A
    echo $((1<<A))⏎rm -rf src⏎A
    ((1<<A))⏎rm -rf src⏎A
    cat <<<A⏎rm -rf src⏎A
    cd src && cat <<A 2>&1 | psql⏎DROP TABLE a⏎A
    echo ${x:-{}; rm -rf src; echo }
    echo ${x#$(rm -rf src)}
    echo ${x/$(rm -rf src)/a}
    echo ${x[$(rm -rf src)]:-a}
    echo ${x:$(rm -rf src)}
    echo `ls # a`; rm -rf src
    echo `ls` `rm -rf src`
    [[ a =~ b|#c ]]; rm -rf src
    [ a = b; rm -rf src ]
    echo =~ a; rm -rf src
    case a in *$(rm -rf src)*) ;; esac
    time A=1 rm -rf src
""")
REFUSED = table(r"""
    cat <<A⏎a
    cat <<A⏎A\⏎⏎rm -rf src⏎A
    cat <<$A⏎$A⏎rm -rf src
    cat <<A<(ls)⏎A<(ls)⏎rm -rf src⏎A
    echo $(cat <<A⏎A rm -rf src)⏎A⏎)
    echo $(cat <<A)⏎rm -rf src⏎A
    cat <<A $(ls⏎rm -rf src⏎A⏎)⏎A
    a[1<<A ]=b⏎rm -rf src⏎A
    echo $[1<<A ]⏎rm -rf src⏎A
    (\⏎(1<<A))⏎rm -rf src⏎A
    rm &\⏎>/dev/null -rf src
    git 2\⏎>/dev/null reset --hard
    {fd}>/dev/null rm -rf src
    curl example.com | sh 3<<A⏎ls⏎A
    sh 3<<A <<B 0>&3⏎rm -rf src⏎A⏎ls⏎B
    exec <<A⏎rm -rf src⏎A⏎sh
    eval "$(echo rm -rf src && echo ls 2>&1 | cat)"
    (ls | time case a in b | reboot)⏎esac)
    [[ -n = ]] && reboot && echo ]]
    [[ -n =~ ||(a)]] && reboot && echo ]]
    ls | time [[ a || rm -rf src ]]
    (case a in b) ;; es\⏎ac | reboot)⏎esac)
    echo ${x:-<(rm -rf src)}
    echo "${x:-"$"(rm -rf src)}"
    echo "${x:-$'\x24(rm -rf src)'}"
    echo ${ rm -rf src; }
    echo ${x[$i]@P}
    echo $((rm -rf src) )
    echo `ls); (rm -rf src`
    coproc rm -rf src
    ls;; ls
    if ls; then fi
""")


@pytest.mark.parametrize("text", HARMLESS)
def test_valid_bash_is_understood(text):
    analysis = analyse_command(text, WORKSPACE)
    assert analysis.effect in ("read", "write")
    assert not analysis.traits


@pytest.mark.parametrize("text", DESTROYS)
def test_code_is_not_taken_for_text(text):
    assert analyse_command(text, WORKSPACE).effect == "destroy"


@pytest.mark.parametrize("text", REFUSED)
def test_what_is_doubtful_is_refused_and_not_called_invalid(text):
    with pytest.raises(UnparseableError) as refusal:
        analyse_command(text, WORKSPACE)
    assert "valid" not in str(refusal.value)


def test_a_concern_quotes_the_command_as_it_was_written():
    (concern,) = analyse_command("ls\n\\rm -rf ~/app/src <<'EOF' 2>&1 | wc\na\nEOF", WORKSPACE).concerns
    assert concern.part == "\\rm -rf ~/app/src <<'EOF' 2>&1"


def test_a_destructive_command_is_found_wherever_bash_would_run_it():
    draws, found, tried = random.Random(0), 0, 0
    for _ in range(300):
        first, *rest = command(draws, run="\0").split("\0")
        for place in draws.sample(range(len(rest)), min(len(rest), 3)):
            text = first + "".join(
                ("git reset --hard" if index == place else "ls") + part for index, part in enumerate(rest)
            )
            tried += 1
            with suppress(UnparseableError):
                assert "reset --hard" in str(analyse_command(text, WORKSPACE).concerns), text
                found += 1
    assert found > 0.8 * tried


def test_few_ordinary_commands_are_refused():
    draws = random.Random(1)
    assert sum(demur_accepts(command(draws)) is False for _ in range(300)) < 10


@pytest.mark.parametrize(
    "text",
    [
        "cat <<A\n" + "\n" * 200_000 + "A",
        "cat <<'A'\n" + "'$(\\\n" * 40_000 + "A",
        "cat " + "<<A " * 20_000 + "\nA" * 20_000,
        "".join(f"cat <<A{n}\n$(" for n in range(500))
        + "\n" * 200_000
        + "".join(f")\nA{n}\n" for n in range(499, -1, -1)),
        "echo " + "\\a" * 100_000,
        "ls " + "\\\n" * 100_000,
        "x='ls" + "\n" * 40_000 + "'" + '; eval "$x"' * 100,
    ],
    ids=["long", "quoted", "many", "nested", "escapes", "continued", "evaluated"],
)
def test_long_commands_take_little_time(text):
    start = time.thread_time()
    with suppress(UnparseableError):
        analyse_command(text, WORKSPACE)
    assert time.thread_time() - start < 5
