#!/usr/bin/env python3
"""A strategy in Python: replaces the costliest `if` without an `else` by guarded instructions.

    reconverge run reduce --strategy exec:examples/python-plugin/guard.py
"""

import json
import re
import shutil
import sys
from pathlib import Path

DECLINED = 3
BRANCH = re.compile(r"\t@(?P<negated>!?)(?P<predicate>%p\d+) bra (?P<target>\$L\d+);")
# Instructions that do the same under a guard as behind a branch.
GUARDABLE = re.compile(r"\t(add|sub|mul|mad|fma|and|or|xor|shl|shr|mov|cvt|cvta|selp|ld|st)\.(?!pred)")


def guard(lines: list[str], at: int) -> list[str] | None:
    """The lines without the branch at this index, if all that it skips can be guarded."""
    branch = BRANCH.fullmatch(lines[at])
    if not branch:
        return None
    opposite = ("@" if branch["negated"] else "@!") + branch["predicate"]
    skipped: list[str] = []
    for line in lines[at + 1 :]:
        if line == branch["target"] + ":":
            return lines[:at] + skipped + lines[at + 1 + len(skipped) :]
        if line.startswith("\t.loc"):
            skipped.append(line)
        elif GUARDABLE.match(line):
            skipped.append(f"\t{opposite} {line.strip()}")
        else:
            break
    return None


def main(source: Path, result: Path) -> int:
    lines = (source / "module.ptx").read_text().splitlines()
    profile = json.loads((source / "profile.json").read_text())
    for site in profile["sites"]:  # the greatest loss first
        if site["kind"] == "branch" and (rewritten := guard(lines, site["ptx_line"] - 1)):
            (result / "module.ptx").write_text("\n".join(rewritten) + "\n")
            shutil.copy(source / "plan.json", result)
            print(f"guarded the branch on line {site['ptx_line']} of the PTX")
            return 0
    print("no divergent branch skips only simple instructions")
    return DECLINED


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
