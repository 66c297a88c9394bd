"""A program written for an earlier release keeps working: the lists in released/ are all there."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import ferrule
import pytest
from standalone import call

HERE = Path(__file__).parent
INCLUDE = HERE.parents[1] / "include"


def entries(name):
    lines = re.sub(r"\n +", " ", (HERE / "released" / name).read_text()).splitlines()
    return [line for line in lines if line and not line.startswith("#")]


# ---- C: each entry becomes a declaration that compiles only if the header still agrees with it.


def structure_checks(kind, name, members):
    yield f"struct old_{name} {{ {members} }};"
    yield f"HOLDS(SAME({name}, struct {name}));"
    yield f"HOLDS(sizeof({name}) {'==' if kind == 'fixed' else '>='} sizeof(struct old_{name}));"
    declarators = re.sub(r"\(\*(\w+)\)\(.*?\)|\[\d+\]", r"\1", members)
    for member in re.findall(r"(\w+)[,;]", declarators):
        new, old = (f"(({tag} *)0)->{member}" for tag in (name, f"struct old_{name}"))
        yield f"HOLDS(offsetof({name}, {member}) == offsetof(struct old_{name}, {member}));"
        yield f"HOLDS(SAME(__typeof__(&{new}), __typeof__(&{old})));"


def c_checks(entry):
    kind, _, text = entry.partition(" ")
    name, _, members = text.partition(" ")
    if kind == "header":
        yield f'#include "ferrule/{name}.h"'
    elif kind == "macro":
        yield from (f"#ifndef {macro}\n#error {macro}\n#endif" for macro in text.split())
    elif kind == "handle":
        yield f"HOLDS(SAME({name} *, struct {name} *));"
    elif kind == "enum":
        yield f"HOLDS(SAME({name}, enum {name}) && sizeof({name}) == 4);"
        yield from (f"HOLDS({constant.replace('=', ' == ')});" for constant in members.split())
    elif kind == "callback":
        name = re.search(r"\(\*(\w+)\)", text)[1]
        yield f"{name} old_{name};\ntypedef {text};"
    elif kind == "function":
        name = re.search(r"(\w+)\(", text)[1]
        yield f"{text.replace(name + '(', f'(*old_{name})(')} = {name};"
    else:
        yield from structure_checks(kind, name, members)


@pytest.mark.parametrize("library", ["ferrule_runtime", "ferrule"])
def test_a_c_program_compiles_and_links(library, program, tmp_path):
    wanted = entries("c.txt")
    if library == "ferrule_runtime":
        del wanted[wanted.index("header compile") :]
    lines = [
        "#define HOLDS(truth) _Static_assert(truth, #truth)",
        "#define SAME __builtin_types_compatible_p",
        *(line for entry in wanted for line in c_checks(entry)),
        "int main(void) { return !*old_fr_version(); }",
    ]
    (tmp_path / "old.c").write_text("\n".join(lines) + "\n")
    linking = f"-L{program.parent}", f"-l{library}", f"-Wl,-rpath,{program.parent}"
    strict = "-std=c11", "-Wall", "-Werror", "-Wno-deprecated-declarations"
    call("cc", *strict, f"-I{INCLUDE}", tmp_path / "old.c", *linking, "-o", tmp_path / "old")
    call(tmp_path / "old")


# ---- Python.


def find(path):
    importlib.import_module("ferrule.backend")
    found = ferrule
    for name in path.split("."):
        found = getattr(found, name)
    return found


def assert_accepts_old_calls(function, parameters):
    old = inspect.signature(eval(f"lambda {parameters}: 0")).parameters
    new = inspect.signature(function).parameters
    for place, was in enumerate(old.values()):
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            assert was.kind in [now.kind for now in new.values()], (function, was)
            continue
        now = new[was.name]
        assert now.kind in (was.kind, was.POSITIONAL_OR_KEYWORD), (function, was)
        assert was.kind == was.KEYWORD_ONLY or list(new).index(was.name) == place, (function, was)
        if was.default is not was.empty:
            assert now.default is not now.empty, (function, was)
            assert was.default in (..., now.default), (function, was)
    for now in (new[name] for name in new.keys() - old.keys()):
        is_optional = now.kind in (now.VAR_POSITIONAL, now.VAR_KEYWORD)
        assert is_optional or now.default is not now.empty, (function, now)


def test_python_has_every_name_and_argument():
    for entry in entries("python.txt"):
        path, mark, rest = re.fullmatch(r"([\w.]+) ?([(<=]?) ?(.*)", entry).groups()
        found, top = find(path), path.split(".")[0]
        assert top in [*ferrule.__all__, "__version__", "backend"]
        if mark == "(":
            assert_accepts_old_calls(found, rest.removesuffix(")"))
        elif mark == "<":
            assert set(rest.split()) <= {base.__name__ for base in found.__mro__}, entry
        elif mark == "=":
            assert found == ast.literal_eval(rest), entry


def test_sessions_take_every_configuration_entry():
    options = ferrule.SessionOptions()
    for key in "target", "winograd", "tuning", "on_cpu", "memory_limit":
        options.add_session_config_entry(f"ferrule.{key}", "1")
        assert options.get_session_config_entry(f"ferrule.{key}") == "1"


# ---- The command. With --help, it parses the flags and does nothing else.

VALUES = {"--emit=": "c", "--shape=": "x=1"} | dict.fromkeys(
    ["--const=", "--input=", "--attr="], "x=y"
)


@pytest.mark.parametrize("entry", entries("commands.txt"), ids=lambda entry: entry.split()[0])
def test_a_command_takes_every_flag(entry, command):
    name, *flags = entry.split()
    words = [flag + VALUES.get(flag, "1") if flag.endswith("=") else flag for flag in flags]
    short = ["-o", "file"] if "--output=" in flags else []
    assert command(name, *words, *short, "--help") == command(name, "-h")


def test_the_words_that_are_not_flags(command, cache):
    assert command("--version").startswith("ferrule ")
    assert command("help") == command("--help") == command("-h")
    assert "0 artifacts cached" in command("cache", "list")
    assert "0 artifacts removed" in command("cache", "clear")
    assert "nothing to export" in command("cache", "export", "store", status=1)
