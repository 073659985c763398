#!/usr/bin/env python3
"""Judges libhwtally_papi by PAPI's own tests, which Debian's papi-examples installs.

Each program is compiled once, for Debian's library, and run with each library.
One that passes with Debian's must pass with ours, unless it makes a call that we do not support.
"""

import argparse
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CRATE = ROOT / "crates/papi"
EXAMPLES = Path("/usr/share/doc/papi-examples/examples")
GUEST = str(ROOT / "scripts/pmu-guest")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PEERS = Path(os.environ.get("PMU_GUEST_CACHE", CACHE / "pmu-guest")) / "peers"
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")

# Other programs start these.
HELPERS = ["attach_target", "burn"]

# These must pass where the engine counts, although PAPI skips them there.
WITHOUT_A_PMU = [
    f"papi_{event}"
    for event in "tot_ins br_ins br_cn br_ucn br_tkn br_ntk ld_ins sr_ins fp_ops sp_ops dp_ops".split()
]

# What --quick changes in its copy of the sources: how much work is counted, never a check.
SMALLER = {
    "testlib/do_loops.h": {
        "NUM_FLOPS": 1_000_000,
        "NUM_READS": 100,
        "NUM_WORK_SECONDS": 0,
        "CACHE_FLUSH_BUFFER_SIZE_INTS": 1 << 22,
    },
    "testlib/fpapi_test.h": {"NUM_FLOPS": 1_000_000},
    "testlib/clockcore.c": {"NUM_ITERS": 2000},
    "ctests/destroy.c": {"NUM_LOOPS": 50},
    "validation_tests/flops_testcode.c": {"ROWS": 100, "COLUMNS": 100},
    "validation_tests/matrix_multiply.c": {"MATRIX_SIZE": 100},
}

# What --quick leaves out: flops_validation compares times, and the others have long fixed loops.
SDSC = ["sdsc-mpx", "sdsc2-mpx", "sdsc2-mpx-noreset", "sdsc4-mpx"]
NOT_QUICK = {
    "host": ["flops_validation", *SDSC],
    "guest": [
        "flops_validation",
        *SDSC,
        "attach2",
        "attach_validate",
        "branches",
        "papi_br_msp",
    ],
}

# The guest's PMU has no branch or cache events. PAPI passes these on the zeros that it reads.
PASS_ON_ZEROS = {"branches", "multiplex1_pthreads", "multiplex3_pthreads", "sdsc4-mpx"}


@dataclass
class Program:
    name: str
    source: Path
    flags: list[str]


def run(*command: object, cwd: Path = ROOT) -> str:
    words = [str(word) for word in command]
    return subprocess.run(
        words, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def alone(*command: str) -> str:
    """Runs a command in a process group of its own, and ends whatever it leaves there."""
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        return process.communicate(timeout=1800)[0]
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def copy_sources(folder: Path, quick: bool) -> None:
    for part in ["ctests", "validation_tests", "ftests", "testlib"]:
        shutil.copytree(EXAMPLES / part, folder / part)
    # A cross compiler must not see the rest of /usr/include.
    for header in ["papi.h", "papiStdEventDefs.h"]:
        shutil.copy(Path("/usr/include", header), folder / "testlib")
    for file, sizes in SMALLER.items() if quick else []:
        text = (folder / file).read_text()
        for name, size in sizes.items():
            text, found = re.subn(
                rf"(?m)^#define\s+{name}\s.*", f"#define {name} {size}", text
            )
            assert found == 1, f"{file} does not define {name}"
        (folder / file).write_text(text)


def programs(sources: Path) -> list[Program]:
    """Those that PAPI's makefiles build and its own runner does not exclude, and the helpers."""
    excluded = (EXAMPLES / "run_tests_exclude.txt").read_text().split()
    found = []
    for part in ["ctests", "validation_tests"]:
        folder = sources / part
        recipes = (folder / "Makefile").read_text()
        names = run(
            "make", "-s", "--eval", "list:;@echo $(ALL)", "list", cwd=folder
        ).split()
        for name in sorted(set(names)):
            if f"{part}/{name}" in excluded and name not in HELPERS:
                continue
            rule = re.search(
                rf"(?m)^{re.escape(name)}\s*:\s*(\S+)\.[co].*\n(.*)", recipes
            )
            assert rule, f"no rule makes {name}"
            flags = re.findall(r"-D\w+", rule[2]) + (
                ["-fopenmp"] if "OMP" in rule[2] else []
            )
            found.append(Program(name, folder / f"{rule[1]}.c", flags))
    return found


def fortran_programs(sources: Path) -> list[Program]:
    """Those of `ftests`. Several have the name of one in C, so each gets a prefix."""
    folder = sources / "ftests"
    names = run(
        "make", "-s", "--eval", "list:;@echo $(ALL)", "list", cwd=folder
    ).split()
    return [Program(f"f_{name}", folder / f"{name}.F", []) for name in sorted(names)]


def unsupported_calls() -> re.Pattern[str]:
    source = (CRATE / "src/calls/unsupported.rs").read_text()
    names = re.findall(r"fn (PAPI_\w+)", source)
    return re.compile(rf"\b({'|'.join(names)})\s*\(")


class Place:
    """A folder with both libraries and the programs, for the host or for the guest."""

    def __init__(self, name: str, folder: Path, quick: bool) -> None:
        self.name, self.folder, self.quick = name, folder, quick
        self.compiler = [
            "gcc" if name == "host" else "aarch64-linux-gnu-gcc",
            "-O1",
            "-pipe",
        ]
        cargo = ["cargo"] if name == "host" else [GUEST, "cargo"]
        # The guest's other builds are of tests, and are reused only by one with their features.
        targets = [] if name == "host" else ["--all-targets"]
        run(*cargo, "build", "--locked", "--release", "-p", "hwtally-papi", *targets)
        self.built = TARGET / (
            "release" if name == "host" else "aarch64-unknown-linux-gnu/release"
        )
        (folder / "ours").mkdir(parents=True)
        shutil.copy(self.built / "libhwtally_papi.so", folder / "ours")
        (folder / "ours/libpapi.so.7.0").symlink_to("libhwtally_papi.so")
        shutil.copy(CRATE / "tests/peer/run.sh", folder)
        self.libpapi = ["-lpapi"]
        if name == "guest":
            theirs = PEERS / "usr/lib/aarch64-linux-gnu/libpapi.so"
            self.libpapi = [str(theirs), "-Wl,--allow-shlib-undefined"]
            (folder / "runtime").mkdir()
            shutil.copy("/usr/aarch64-linux-gnu/lib/libgomp.so.1", folder / "runtime")

    def compile(self, sources: Path, wanted: list[Program]) -> None:
        parts = ["testlib", "validation_tests", "ctests"]
        gcc = [*self.compiler, "-w", *(f"-I{sources / part}" for part in parts)]
        files = (file for part in parts for file in (sources / part).glob("*.c"))
        shared = [
            file
            for file in files
            if not re.search(r"\bmain\s*\(", file.read_text("latin1"))
        ]
        run(*gcc, "-c", *shared, cwd=sources)
        archive = sources / f"{self.name}.a"
        run("ar", "rcs", archive, *(sources / f"{file.stem}.o" for file in shared))

        # Fortran is compiled with our headers, so that they are judged too.
        gfortran = [
            "gfortran",
            "-O1",
            "-w",
            "-fopenmp",
            "-Dlinux",
            "-ffixed-line-length-132",
            "-fallow-argument-mismatch",
            f"-I{self.built}/include",
            f"-I{sources}/testlib",
        ]
        if any(program.source.suffix == ".F" for program in wanted):
            run(*gfortran, "-c", "testlib/ftests_util.F", cwd=sources)
            run("ar", "rs", archive, "ftests_util.o", cwd=sources)

        def link(program: Program) -> None:
            libraries = [archive, *self.libpapi, "-lm"]
            run(
                *(gfortran if program.source.suffix == ".F" else gcc),
                *program.flags,
                program.source,
                *libraries,
                "-o",
                self.folder / program.name,
            )

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(link, wanted))

    def execute(self, mode: str, names: list[str]) -> list[str]:
        """The lines that run.sh prints."""
        runner = self.folder / "run.sh"
        if self.name == "host":
            # Several only sleep.
            with ThreadPoolExecutor(4) as pool:
                outputs = pool.map(
                    lambda name: alone("sh", str(runner), mode, name), names
                )
                return [
                    shown(line) for output in outputs for line in output.splitlines()
                ]
        # Our own tests need a PMU too, and share the boot.
        tests = (CRATE / "tests/interface").glob("*.c")
        library = [f"-I{self.built}/include", self.built / "libhwtally_papi.so"]
        run(*self.compiler, *tests, *library, "-o", self.folder / "interface")
        script = f"""cd {self.folder}
            LD_LIBRARY_PATH=ours ./interface >own 2>&1 && ! grep -i 'no PMU' own || {{ cat own >&2; exit 1; }}
            sh {runner} {mode} {" ".join(names)}"""
        # Many programs work for so many seconds, which a slower processor makes cheaper.
        settings = {
            "PMU_GUEST_SHIFT": "5" if self.quick else "4",
            "PMU_GUEST_TIMEOUT": "3000" if self.quick else "30000",
            "PMU_GUEST_SYSCTL": "kernel.perf_cpu_time_max_percent=0",
        }
        options = ["--cpu", "cortex-a53", "--peers", "--with", str(self.folder)]
        command = [GUEST, "run", *options, "sh", "-c", script]
        environment = os.environ | settings
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True
        ) as guest:
            assert guest.stdout
            lines = [shown(line.rstrip()) for line in guest.stdout]
        if guest.returncode:
            sys.exit("the guest failed")
        return lines


def shown(line: str) -> str:
    print(line, flush=True)
    return line


def judge(place: str, quick: bool, both: bool, only: list[str]) -> list[str]:
    """Prints the tally, and gives what is wrong."""
    with tempfile.TemporaryDirectory() as scratch:
        sources = Path(scratch, "sources")
        copy_sources(sources, quick)
        everything = programs(sources)
        everything += fortran_programs(sources) if place == "host" else []
        calls = unsupported_calls()
        excused = {
            own.name
            for own in everything
            if calls.search(own.source.read_text("latin1"))
        }
        left_out = {*HELPERS, *([*NOT_QUICK[place], *excused] if quick else [])}
        names = only or [own.name for own in everything if own.name not in left_out]
        machine = Place(place, Path(scratch, place), quick)
        machine.compile(
            sources, [own for own in everything if own.name in names + HELPERS]
        )
        print(f"-- {place}: each program, with hwtally, with Debian's PAPI")
        lines = machine.execute("both" if both else "lazy", names)

    rows = [line.split() for line in lines if not line.startswith(" ")]
    assert [row[0] for row in rows] == names, "not every program was run"
    for column, library in enumerate(
        ["hwtally", "Debian's PAPI"] if both else ["hwtally"], 1
    ):
        print(
            f"-- {place}, {library}:",
            dict(sorted(Counter(row[column] for row in rows).items())),
        )
    has_pmu = place == "guest" or any(
        Path("/sys/bus/event_source/devices").glob("cpu*")
    )
    excused |= PASS_ON_ZEROS if place == "guest" else set()
    required = [] if has_pmu else WITHOUT_A_PMU
    return [
        f"{place}: {name} must pass, but {ours}"
        for name, ours, theirs in rows
        if ours != "passed"
        and (name in required or theirs == "passed" and name not in excused)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("place", choices=["host", "guest"])
    parser.add_argument("programs", nargs="*", help="only these")
    parser.add_argument(
        "--quick", action="store_true", help="less work in each, as CI runs them"
    )
    parser.add_argument(
        "--both", action="store_true", help="use Debian's even where ours passes"
    )
    given = parser.parse_intermixed_args()
    sys.exit(
        "\n".join(judge(given.place, given.quick, given.both, given.programs)) or 0
    )


if __name__ == "__main__":
    main()
