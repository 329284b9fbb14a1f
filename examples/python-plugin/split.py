#!/usr/bin/env python3
"""A strategy in Python: runs each block as several small ones.

A block keeps its place on an SM until its slowest warp ends, so with uneven loops small blocks waste less.

    reconverge run ragged --strategy exec:examples/python-plugin/split.py
"""

import json
import re
import sys
from pathlib import Path
from typing import NoReturn

THREADS = 64
TIES_A_BLOCK = re.compile(r"\b(bar|barrier|call|shared|cta|reqntid|warpid)\b|cluster")

# Works out the position that each thread had. The file's name marks these lines as overhead.
PROLOGUE = """
    .reg .b32 %old_tid, %old_ntid, %old_ctaid, %old_nctaid, %part;
    .loc 999 1 0
    mov.u32 %old_ntid, {size};
    mov.u32 %old_ctaid, %ctaid.x;
    rem.u32 %part, %old_ctaid, {parts};
    div.u32 %old_ctaid, %old_ctaid, {parts};
    mov.u32 %old_nctaid, %nctaid.x;
    div.u32 %old_nctaid, %old_nctaid, {parts};
    mov.u32 %old_tid, %tid.x;
    mad.lo.u32 %old_tid, %part, {threads}, %old_tid;
"""


def decline(reason: str) -> NoReturn:
    print(reason)
    sys.exit(3)


def main(source: Path, result: Path) -> None:
    plan = json.loads((source / "plan.json").read_text())
    profile = json.loads((source / "profile.json").read_text())
    if not any(site["kind"] == "loop" for site in profile["sites"]):
        decline("no loop is uneven")
    if plan["setup"] or len(plan["steps"]) > 1 or "launch" not in plan["steps"][0]:
        decline("the plan is more than one launch")
    launch = plan["steps"][0]["launch"]
    size, *rest = launch["block"]
    if rest != [1, 1] or size not in range(2 * THREADS, 1025, THREADS) or "occupancy" in str(launch["grid"]):
        decline(f"the block is no fixed multiple of {THREADS} threads")
    ptx = (source / "module.ptx").read_text()
    if tie := TIES_A_BLOCK.search(ptx):
        decline(f"`{tie[0]}` may tie the block's threads together")

    parts = size // THREADS
    head, body = re.sub(r"%(n?tid|n?ctaid)\.x", r"%old_\1", ptx).split("\n{\n", 1)
    prologue = PROLOGUE.format(size=size, parts=parts, threads=THREADS)
    (result / "module.ptx").write_text(f'{head}\n{{{prologue}{body}.file 999 "<strategy split>"\n')
    launch["block"][0], launch["grid"][0] = THREADS, f"({launch['grid'][0]}) * {parts}"
    (result / "plan.json").write_text(json.dumps(plan))
    print(f"each block runs as {parts} blocks of {THREADS} threads")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
