"""A sample of each language. `¶` marks a line's end, where a comment or a blank line changes nothing."""

from demur.kinds.changes.diff import FileChange
from demur.kinds.changes.proofs.verdicts import FileClass, verdicts_on

_SCRIPT = """const url = "http://a/*b*/ c", re = /a \\/\\/ b/g;¶
function f(a, b) {¶
  if (a >= 1) { return `x ${a} // y`; }¶
  return a - -b; /* the usual case */¶
}¶
"""
SAMPLES = {
    "py": 'import os¶\ndef f(a, b=1):¶\n    """Doc # x"""¶\n    if a >= 1:¶\n        b = "a # b"¶\n    return a - b¶\n',
    "js": _SCRIPT,
    "ts": _SCRIPT.replace("(a, b)", "(a: number, b: number)"),
    "go": "package a¶\nfunc f(a int) string {¶\n\tif a >= 1 {¶\n\t\treturn `x\n// y`¶\n"
    '\t}¶\n\treturn "a /* b */"¶\n}¶\n',
    "java": 'class A {¶\n  String f(int a) {¶\n    if (a - -a >= 1) return "a // b";¶\n'
    "    return \"c\" + ' ';¶\n  }¶\n}¶\n",
    "sh": "a=1¶\nif [ -n \"$a\" ]; then¶\n  echo a#b 'c # d' ${a#x} $# >out¶\n"
    "fi¶\necho one \\\n  two | sort¶\n",
    "tf": 'resource "a" "b" {¶\n  acl = "x # ${var.a} y"¶\n  ports = [1, 22]¶\n  on = true¶\n}¶\n',
    "yaml": 'a:¶\n  b: "x # y"¶\n  c: [1, 22]¶\n  d: e#f¶\ng: |\n  one\n  # two\nh:¶\n  - true¶\n',
    "json": '{¶\n  "a": "x # y",¶\n  "b": [1, 22.0, true]¶\n}¶\n',
    "toml": 'a = "x # y"¶\n[b]¶\nc = [1, 22]¶\nd = """\n# e\n"""¶\nf = true¶\n',
}
MARKERS = dict.fromkeys(SAMPLES, "#") | dict.fromkeys(("js", "ts", "go", "java"), "//")


def verdict(path, before, after):
    return verdicts_on([FileChange(path, path, before=before, after=after)])[0]


def is_proved(path, before, after):
    return verdict(path, before, after).file_class is FileClass.PROVED
