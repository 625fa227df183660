"""Holds a library's functions, struct layouts and constants against tests/abi.txt.

usage: abi.py LIBRARY [--write]

A released line may never change or go. --write adds new lines to the list.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIST = ROOT / "tests/abi.txt"
HEADERS = sorted((ROOT / "include/olaconv").glob("*.h"))
# A tensor sits inside other structs, so unlike them it cannot grow.
UNNAMED_CONSTANTS = ["OLACONV_DEVICE(0)", "OLACONV_DEVICE(1)", "sizeof(olaconv_tensor)"]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def functions(text: str) -> dict[str, str]:
    """Each one's type, without the names of its parameters."""
    found = {}
    for result, name, parameters in re.findall(r"OLACONV_API ([\w *]+?)(\w+)\((.*?)\);", text):
        types = re.sub(r"(?<=[\w*])(?: |(?<=\*))\w+(?=,|$)", "", parameters)
        found[name] = f"function {name}: {result.strip()} ({types})"
    return found


def printing_statements(text: str) -> Iterator[str]:
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text):
        for kind, names in re.findall(r" *([^;]*?[ *])(\w+(?:\[\w+\])?(?:, \w+)*);", body):
            for field in re.findall(r"(?:^|, )(\w+)", names):
                line = f"field {name}.{field}: {kind.strip()}, %zu bytes at %zu"
                values = f"sizeof(({name} *)0)->{field}, offsetof({name}, {field})"
                yield f'printf("{line}\\n", {values});'
    macros = re.findall(r"#define (OLACONV_(?:MAX|WORKSPACE)_\w+)", text)
    for name in re.findall(r"(OLACONV_\w+) = ", text) + macros + UNNAMED_CONSTANTS:
        yield f'printf("constant {name}: %d\\n", (int){name});'


def layouts(text: str) -> list[str]:
    includes = "".join(f'#include "{header}"\n' for header in HEADERS)
    statements = "\n".join(printing_statements(text))
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "abi.c"), Path(folder, "abi")
        source.write_text(f"#include <stdio.h>\n{includes}int main(void) {{\n{statements}\n}}\n")
        output_of("cc", source, "-o", program)
        return output_of(program).splitlines()


def main(library: str, *flags: str) -> int:
    text = "".join(header.read_text() for header in HEADERS)
    text = " ".join(
        re.sub(r"/\*.*?\*/|#define OLACONV_API.*?\n", "", text, flags=re.DOTALL).split()
    )
    declared = functions(text)
    exported = set(
        output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    )
    faults = [f"exported or declared, but not both: {name}" for name in exported ^ declared.keys()]

    present = {*declared.values(), *layouts(text)}
    listed = set(LIST.read_text().splitlines())
    faults += [f"changed or gone: {line}" for line in listed - present]
    if flags == ("--write",):
        LIST.write_text("".join(f"{line}\n" for line in sorted(listed | present)))
    else:
        faults += [f"not listed; add it with --write: {line}" for line in present - listed]
    for fault in sorted(faults):
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
