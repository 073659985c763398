"""Threads, forked and spawned processes, a timer signal and a callback from C."""

import ctypes
import hashlib
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor


def digest(seed: int) -> str:
    squares = {str(n * seed): n * n for n in range(30_000)}
    return hashlib.sha256(repr(sorted(squares.items())).encode()).hexdigest()


def main() -> None:
    with ThreadPoolExecutor(4) as threads:
        print(list(threads.map(digest, range(1, 9))))
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(method, pool.map(digest, range(1, 5)))

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        while True:
            pass
    except KeyboardInterrupt:
        print("interrupted")

    # libffi writes the code of a callback at run time.
    print(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(lambda n: n + 1)(41))
    crash = [sys.executable, "-c", "import ctypes; ctypes.string_at(8)"]
    print(subprocess.run(crash, check=False).returncode)
    print(os.readlink("/proc/self/exe"))


if __name__ == "__main__":
    main()
