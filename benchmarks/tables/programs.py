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
    name: str
    source: str
    paper: Published | None = None
    # Nearly all of its accesses are to whole cache lines.
    coalesced: bool = False
    # Its kernels are cuBLAS's, so they are not recorded through PTX.
    closed: bool = False
    least_arch: int = 75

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
    Program("CU", "workloads/lookback_scan.cu", Published(3, 1.565, 225.6), coalesced=True),
    Program("ST", "workloads/string_sort.cu", Published(10, 1.537, 663.4)),
    Program("CP", "workloads/compress.cu", Published(2, 8.719, 250.5)),
    Program("MM", "workloads/locked_product.cu", Published(3, 32.386, 5084.8)),
    Program("GE", "workloads/cublas_gemm.cu", Published(1), closed=True),
    Program("UT", "workloads/tree_search.cu", Published(2, 2.555, 297.5)),
    Program("UT-A", "workloads/tree_search_atomic.cu", Published(2, 2.659, 297.3)),
    Program(
        "SC",
        "workloads/locked_stencil.cu",
        Published(2, 25.457, 1656.9),
        coalesced=True,
    ),
    Program("RD", "workloads/reduction.cu", Published(0, 1.161, 580.1), coalesced=True),
    Program("HS", "workloads/hash_table.cu", Published(0, 2.117, 286.7)),
    Program("PL", "workloads/recurrence.cu", Published(0, 1.254, 655.6), coalesced=True),
    Program("MG", "workloads/merge_sort.cu", Published(0, 1.098, 350.2)),
    Program("SK", "workloads/split_k.py", least_arch=80),
    Program("TM", "workloads/tma_pipeline.cu", coalesced=True, least_arch=90),
    Program("GB", "workloads/persistent_steps.cu"),
    Program("streaming", "cost/streaming.cu", coalesced=True),
    Program("tiled", "cost/tiled_product.cu", coalesced=True),
    Program("naive", "cost/naive_product.cu"),
    Program("stencil", "cost/five_point.cu"),
    Program("gather", "cost/gather.cu"),
    Program("scan", "cost/cub_scan.cu", coalesced=True),
    Program("sort", "cost/cub_sort.cu"),
)


def select(names: str) -> list[Program]:
    """Takes names, `workloads` and `cost`, joined by commas."""
    chosen: set[Program] = set()
    for name in names.lower().replace(" ", "").split(","):
        matches = {p for p in PROGRAMS if p.name.lower() == name or p.path.parent.name == name}
        if not matches:
            known = ", ".join(program.name for program in PROGRAMS)
            raise ValueError(f"no program is called {name!r}; there are workloads, cost, {known}")
        chosen |= matches
    return [program for program in PROGRAMS if program in chosen]
