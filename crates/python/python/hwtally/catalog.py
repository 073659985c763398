"""What processors can count. It answers for any of them, on any machine."""

from ._native import cpus, decode, encode, encode_all, plan, search
from ._results import Cpu, Encoding, Entry, Perf, Placement

__all__ = [
    "Cpu",
    "Encoding",
    "Entry",
    "Perf",
    "Placement",
    "cpus",
    "decode",
    "encode",
    "encode_all",
    "plan",
    "search",
]
