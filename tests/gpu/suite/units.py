"""Puts ordinary programs into a few translation units, to check sooner that they build.

Reading the headers costs nvcc far more than such a program does.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from .program import DEFAULT_FLAGS, GRADER, Binary

INCLUDE = re.compile(r'^#include ([<"])(.+)[>"]', re.MULTILINE)
# These could not stand beside another program's.
GLOBAL_NAME = re.compile(r'^#define|extern "C"', re.MULTILINE)
# In a namespace, `main` needs a `return` as any function does.
MAIN = re.compile(r"^(int main\(.*?)^\}", re.MULTILINE | re.DOTALL)
RETURNS_ZERO = r'\1_Pragma("nv_diag_suppress code_is_unreachable") return 0; }'
AFTER_PTX = re.compile(r"-Xptxas=.*|-gencode|arch=compute_90a,code=sm_90a|-g|-std=c\+\+17")


def _plain(binary: Binary) -> Binary:
    """The binary with the default flags, if its own differ only in what is done with the PTX."""
    is_alike = all(map(AFTER_PTX.fullmatch, set(binary.flags) - set(DEFAULT_FLAGS)))
    return Binary(binary.source) if is_alike else binary


def _is_ordinary(binary: Binary) -> bool:
    text = binary.source.read_text()
    is_special = GRADER["OWN_BUILD"].search(text) or GLOBAL_NAME.search(text)
    return binary.flags == DEFAULT_FLAGS and not is_special


def _includes(source: Path) -> Iterator[str]:
    for bracket, name in INCLUDE.findall(source.read_text()):
        beside = source.with_name(name) if bracket == '"' and "/" not in name else None
        yield f'"{beside}"' if beside and beside.exists() else f"<{name}>"


def units(binaries: Iterable[Binary], folder: Path) -> dict[Binary, Binary]:
    """For each binary, the one to build in its place. Those are written into `folder`."""
    plain = {binary: _plain(binary) for binary in binaries}
    groups: defaultdict[tuple[str, ...], list[Binary]] = defaultdict(list)
    for binary in filter(_is_ordinary, dict.fromkeys(plain.values())):
        ours = [name for name in _includes(binary.source) if ".cuh" in name]
        groups[tuple(ours)].append(binary)
    folder.mkdir(parents=True, exist_ok=True)
    replacements = {}
    for members in groups.values():
        # Headers must be read outside the namespaces.
        headers = dict.fromkeys(name for it in members for name in _includes(it.source))
        text = "".join(f"#include {name}\n" for name in headers)
        for number, member in enumerate(members):
            code = MAIN.sub(RETURNS_ZERO, INCLUDE.sub("", member.source.read_text()))
            text += f'namespace program_{number} {{\n#line 1 "{member.source}"\n{code}\n}}\n'
        unit = folder / f"{members[0].source.stem}_and_others.cu"
        unit.write_text(text + "int main() {}\n")
        replacements.update(dict.fromkeys(members, Binary(unit)))
    return {binary: replacements.get(it, it) for binary, it in plain.items()}
