"""Reads what the tool leaves: JSON reports and recordings."""

import csv
import ctypes
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .program import GRADER, Failure

Json = dict[str, Any]

RECORDING_HEADER_BYTES = 16
MAX_RECORDING_BYTES = 256 << 20

_label_faults: Callable[[Path, Path, bool], list[str]] = GRADER["faults"]


class Report:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise Failure(f"the tool wrote no {path.name}")
        self.path = path
        document = json.loads(path.read_text())
        self.sites: list[Json] = document["sites"]
        self.kernels: list[Json] = document["kernels"]
        self.races: list[Json] = document["races"]

    def sites_in(self, source: Path) -> list[Json]:
        return [s for s in self.sites if Path(s.get("file") or "").name == source.name]

    def sites_at(self, source: Path, text: str) -> list[Json]:
        """The sites of the lines that contain `text`. There is at least one."""
        lines = source.read_text().splitlines()
        sites = [s for s in self.sites_in(source) if text in lines[s["line"] - 1]]
        if not sites:
            raise Failure(f"the report has no site at {text!r} in {source.name}")
        return sites

    def hold_to_labels(self, source: Path, only_wrong_advice: bool = False) -> None:
        if faults := _label_faults(source, self.path, only_wrong_advice):
            raise Failure("\n".join(f"{source.name}:{fault}" for fault in faults))


def advice(sites: list[Json], confidence: str = "safe") -> list[Json]:
    given = [entry for site in sites for entry in site.get("advice", [])]
    return [entry for entry in given if entry["confidence"] == confidence]


def safe_scope(site: Json) -> str:
    """The site's scope once safe advice is applied. `none` means removed."""
    return str(next(iter(advice([site])), site)["scope"])


def is_narrowed(site: Json) -> bool:
    return bool(safe_scope(site) != site["scope"])


class Recording:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise Failure(f"the tool wrote no {path.name}")
        document = json.loads(_unpack(path.read_bytes()[RECORDING_HEADER_BYTES:]))
        self.runs: list[Json] = document["runs"]
        self.kernels: list[Json] = document["kernels"]

    def kernel(self, name: str) -> Json:
        """The one kernel whose mangled name contains `name`."""
        found = [kernel for kernel in self.kernels if name in kernel["name"]]
        if len(found) != 1:
            raise Failure(f"the recording has {len(found)} kernels named {name}")
        return found[0]

    @property
    def notes(self) -> list[str]:
        return [note for run in self.runs for note in run["notes"]]

    @property
    def gaps(self) -> list[Json]:
        return [gap for kernel in self.kernels for gap in kernel["gaps"]]

    @property
    def recorded_launches(self) -> int:
        return sum(recorded_launches(kernel) for kernel in self.kernels)


def recorded_launches(kernel: Json) -> int:
    return sum(facts["launches"] for facts in kernel["facts"])


@functools.cache
def _libzstd() -> ctypes.CDLL:
    library = ctypes.CDLL("libzstd.so.1")
    library.ZSTD_decompress.restype = ctypes.c_ssize_t
    library.ZSTD_decompress.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2
    return library


def _unpack(packed: bytes) -> bytes:
    # A streamed frame does not state its size, so try ever larger buffers.
    room = 1 << 20
    while room <= MAX_RECORDING_BYTES:
        buffer = ctypes.create_string_buffer(room)
        size = _libzstd().ZSTD_decompress(buffer, room, packed, len(packed))
        if size >= 0:
            return buffer.raw[:size]
        room *= 4
    raise Failure("the recording does not unpack")


def trace_rows(folder: Path) -> list[dict[str, str]]:
    """The events in a trace's CSV files. Each has a value for every column."""
    rows: list[dict[str, str]] = []
    for path in sorted(folder.glob("*.csv")):
        with path.open(newline="") as file:
            rows += csv.DictReader(file, strict=True)
    if not rows or any(None in row or None in row.values() for row in rows):
        raise Failure("the trace's CSV is empty, or has rows of different lengths")
    return rows
