"""The benchmark programs, and what the paper says of its own versions of them."""

from dataclasses import dataclass
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parent.parent
ROOT = BENCHMARKS.parent

PAPER_NOTE = (
    "Paper: Nayak and Basu, MICRO 2024. "
    "Its figures come from other programs, on another GPU (an RTX 3090)."
)


@dataclass(frozen=True)
class Published:
    fences: int
    native_ms: float | None = None
    tool_ms: float | None = None

    @property
    def slowdown(self) -> float | None:
        return self.tool_ms / self.native_ms if self.tool_ms and self.native_ms else None


@dataclass(frozen=True)
class Program:
    source: str
    # Names its diffs in patches/, and its row in the CSV files that have the original tool's format.
    short_name: str
    paper: Published | None = None
    # Nearly all of its accesses are to whole cache lines.
    coalesced: bool = False
    # Its kernels are cuBLAS's, so they are not recorded through PTX.
    closed: bool = False
    least_arch: int = 75
    needs_cutlass: bool = False

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def path(self) -> Path:
        return BENCHMARKS / self.source

    @property
    def is_workload(self) -> bool:
        return self.source.startswith("workloads/")

    @property
    def is_python(self) -> bool:
        return self.source.endswith(".py")


PROGRAMS = (
    Program("workloads/lookback_scan.cu", "CU", Published(3, 1.565, 225.6), coalesced=True),
    Program("workloads/string_sort.cu", "ST", Published(10, 1.537, 663.4)),
    Program("workloads/compress.cu", "CP", Published(2, 8.719, 250.5)),
    Program("workloads/locked_product.cu", "MM", Published(3, 32.386, 5084.8)),
    Program("workloads/cublas_gemm.cu", "GE", Published(1), closed=True),
    Program("workloads/tree_search.cu", "UT", Published(2, 2.555, 297.5)),
    Program("workloads/tree_search_atomic.cu", "UT-A", Published(2, 2.659, 297.3)),
    Program("workloads/locked_stencil.cu", "SC", Published(2, 25.457, 1656.9), coalesced=True),
    Program("workloads/reduction.cu", "RD", Published(0, 1.161, 580.1), coalesced=True),
    Program("workloads/hash_table.cu", "HS", Published(0, 2.117, 286.7)),
    Program("workloads/recurrence.cu", "PL", Published(0, 1.254, 655.6), coalesced=True),
    Program("workloads/merge_sort.cu", "MG", Published(0, 1.098, 350.2)),
    Program("workloads/split_k.py", "SK", least_arch=80),
    Program("workloads/tma_pipeline.cu", "TM", coalesced=True, least_arch=90),
    Program("workloads/persistent_steps.cu", "GB"),
    Program("cost/streaming.cu", "streaming", coalesced=True),
    Program("cost/tiled_product.cu", "tiled", coalesced=True),
    Program("cost/naive_product.cu", "naive"),
    Program("cost/five_point.cu", "stencil"),
    Program("cost/gather.cu", "gather"),
    Program("cost/cub_scan.cu", "scan", coalesced=True),
    Program("cost/cub_sort.cu", "sort"),
    Program("cost/cutlass_split_k.cu", "split-K", least_arch=80, needs_cutlass=True),
    Program("cost/cutlass_stream_k.cu", "stream-K", least_arch=80, needs_cutlass=True),
)


def select(names: str) -> list[Program]:
    """Takes names, short names, `workloads` and `cost`, joined by commas."""
    chosen: set[Program] = set()
    for name in names.lower().replace(" ", "").split(","):
        matches = {
            p for p in PROGRAMS if name in (p.name, p.short_name.lower(), p.path.parent.name)
        }
        if not matches:
            known = ", ".join(program.name for program in PROGRAMS)
            raise ValueError(f"no program is called {name!r}; there are workloads, cost, {known}")
        chosen |= matches
    return [program for program in PROGRAMS if program in chosen]
