"""What a benchmark reports, and the file that keeps it."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from benchmarks.workload import CACHE

RESULTS = CACHE / "results.json"


class Figure(msgspec.Struct, frozen=True):
    """A measure of adindex beside a peer or a baseline from the same run. Less is better."""

    measure: str
    value: float
    unit: str
    beside: str
    other: float
    times_less: float | None = None
    """The target against a peer: at least this many times less."""
    at_most: float | None = None
    """The target against a baseline: at most this multiple of it."""

    @property
    def ratio(self) -> float:
        return self.other / self.value if self.times_less else self.value / self.other

    @property
    def reached(self) -> bool | None:
        if self.times_less:
            return self.ratio >= self.times_less
        return self.ratio <= self.at_most if self.at_most else None

    def __str__(self) -> str:
        amounts = f"{rounded(self.value)} {self.unit}; {self.beside}: {rounded(self.other)} {self.unit}"
        verdict = f"{rounded(self.ratio)}x" + (" less" if self.times_less else " of it")
        if self.reached is not None:
            target = f"{self.times_less:g}x less" if self.times_less else f"at most {self.at_most:g}x"
            verdict += f"; target {target}: {'reached' if self.reached else 'NOT REACHED'}"
        return f"{self.measure}: {amounts}\n    {verdict}"


# Text among the figures is a remark.
Findings = Iterator[Figure | str]


class Result(msgspec.Struct):
    keywords: int
    machine: str
    started: str
    seconds: float = 0
    figures: list[Figure] = []
    remarks: list[str] = []
    failure: str | None = None


def load_results(file: Path) -> dict[str, Result]:
    return msgspec.json.decode(file.read_bytes(), type=dict[str, Result])


def save_result(file: Path, name: str, result: Result) -> None:
    """Replaces that benchmark's earlier result, and keeps the others'."""
    results = load_results(file) if file.exists() else {}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(msgspec.json.format(msgspec.json.encode(results | {name: result})))


def rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
