#!/usr/bin/env python3
"""Compares our header with Debian's papi.h: each constant, field and prototype that it has."""

import difflib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

OURS = Path(__file__).resolve().parent.parent / "crates/papi/include"

PROBE = """#include <papi.h>
#include <stdio.h>
#include <stddef.h>
#define VALUE(x) printf("%s = %lld\\n", #x, (long long)(int)(x));
#define FIELD(t, f) VALUE(offsetof(t, f)) VALUE(sizeof ((t *)0)->f) \\
    VALUE(__builtin_classify_type(((t *)0)->f))
#define BITS(t, f) { t all = {0}; all.f--; for (int i = 0; i < 8 * sizeof all; i++) \\
    if (((char *)&all)[i / 8] >> i % 8 & 1) printf("%s has bit %d\\n", #f, i); }
"""


def gcc(source: str, *options: object) -> str:
    command = ["gcc", "-x", "c", "-", *map(str, options)]
    return subprocess.run(
        command, input=source, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def probe() -> str:
    """A program that prints what Debian's header defines, and declares its functions again."""
    header = gcc("#include <papi.h>", "-E", "-P", "-dD")
    code = re.sub(r"(?m)^#.*", "", header)
    constants = re.findall(r"(?m)^#define (PAPIF?_\w+) ", header)
    for body in re.findall(r"enum\s*\{(.*?)\}", code, re.DOTALL):
        constants += [
            name for name in re.findall(r"PAPI_\w+", body) if not name.endswith("_idx")
        ]
    lines = [f"VALUE({name})" for name in constants]
    for macro in re.findall(
        r"(?m)^#define ((?:PAPI_VERSION|PAPI_MH|IS)_\w+)\(\w+\)", header
    ):
        lines += [f"VALUE(!!{macro}(0x41234567)) VALUE({macro}(0x81234567u))"]
    for body, name in re.findall(
        r"typedef (?:struct|union)[^{;]*\{([^}]*)\}\s*(PAPI_\w+)", code
    ):
        lines.append(f"VALUE(sizeof({name})) VALUE(_Alignof({name}))")
        for field, bits in re.findall(r"(\w+)(?:\s*\[[^;]*)?(:\d+)?;", body):
            lines.append(f"{'BITS' if bits else 'FIELD'}({name}, {field})")
    prototypes = re.findall(r"(?m)^[\w *]+\bPAPI_\w+\([^;]*;", code)
    assert len(lines) > 500 and len(prototypes) > 80, "the header was not understood"
    return "\n".join([PROBE, *prototypes, "int main(void) {", *lines, "}"])


def main() -> None:
    source, outputs = probe(), []
    with tempfile.TemporaryDirectory() as folder:
        for include in ["/usr/include", OURS]:
            gcc(source, "-w", f"-I{include}", "-o", f"{folder}/probe")
            outputs.append(
                subprocess.check_output(f"{folder}/probe", text=True).splitlines()
            )
    print(f"compared {len(outputs[0])} values with Debian's papi.h")
    sys.exit(
        "\n".join(difflib.unified_diff(outputs[0], outputs[1], "Debian", "hwtally"))
        or 0
    )


if __name__ == "__main__":
    main()
