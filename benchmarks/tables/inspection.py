"""How the time of `scope-advice inspect` grows with the fences in one kernel."""

import time

from tables.lab import Lab
from tables.processes import output_of
from tables.table import Table

FENCES = (2500, 5000, 10000)
STORES = {"plain": "st.global.u32", "volatile": "st.volatile.global.u32"}


def kernel(store: str, fences: int) -> str:
    stages = (f".loc 1 {n + 1} 3\n{store} [%p+{4 * n}], 1;\nfence.sc.gpu;\n" for n in range(fences))
    return (
        '.version 8.7\n.target sm_90\n.address_size 64\n.file 1 "stages.cu"\n'
        ".visible .entry stages(.param .u64 words) {\n.reg .b64 %p;\nld.param.u64 %p, [words];\n"
        f"{''.join(stages)}ret;\n}}\n"
    )


def inspection(lab: Lab) -> list[Table]:
    table = Table(
        "inspect",
        "Seconds to inspect one kernel with a store before each fence",
        ["Stores", *(f"{count} fences" for count in FENCES)],
    )
    path = lab.out / "stages.ptx"

    def seconds(store: str, fences: int) -> float:
        path.write_text(kernel(store, fences))
        start = time.monotonic()
        output_of([str(lab.tool), "inspect", path])
        return time.monotonic() - start

    for name, store in STORES.items():
        table.add(name, *(seconds(store, count) for count in FENCES))
    return [table]
