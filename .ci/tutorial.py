"""Follows docs/tutorial.md in the current folder, and checks each output that it shows.

Words must be as shown. So must numbers, within 2% or 0.2, except beside `task-clock`.
"""

import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs/tutorial.md"
FILES = {"c": "walk.c", "diff": "fix.patch"}
NUMBER = re.compile(r"[+-]?[0-9][0-9,]*(\.[0-9]+)?%?")
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.S | re.M)
END_OF_OUTPUT = "--- end of output"


def matches(shown: str, printed: str) -> bool:
    def is_same(word: str, other: str) -> bool:
        if not (NUMBER.fullmatch(word) and NUMBER.fullmatch(other)):
            return word == other
        ours, theirs = (float(re.sub("[,%]", "", number)) for number in (word, other))
        return "task-clock" in shown or abs(ours - theirs) <= max(0.02 * abs(ours), 0.2)

    words, others = shown.rstrip(".").split(), printed.rstrip(".").split()
    return len(words) == len(others) and all(map(is_same, words, others))


def main() -> None:
    script, outputs = "exec 2>&1\n", []
    for language, block in BLOCK.findall(PAGE.read_text()):
        if language == "sh":
            script += block
        elif language == "text":
            script += f"echo {END_OF_OUTPUT}\n"
            outputs.append(block)
        else:
            Path(FILES[language]).write_text(block)
    log = subprocess.check_output(["bash", "-c", script], text=True)
    for shown, printed in zip(outputs, log.split(END_OF_OUTPUT)[:-1], strict=True):
        rest = iter(printed.splitlines())
        for line in shown.splitlines():
            is_gap = line.strip() in ("", "...")
            if not is_gap and not any(matches(line, other) for other in rest):
                sys.exit(f"the tutorial shows\n{line}\nbut this was printed\n{printed}")
    print(f"{len(outputs)} outputs are as the tutorial shows them")


main()
