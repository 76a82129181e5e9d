# SPDX-License-Identifier: MIT
"""usage: compare.py DIRECTORY

Compares the runs of differential.sh, and prints the first step that differs in each seed.
"""

import difflib
import sys
from pathlib import Path

import decode
from logs import Seed, read_seeds

SEEDS_SHOWN = 30

# Runs agree also if nothing happens in them. So a full batch has to have met all of these.
FULL_BATCH = 200
OUTCOMES = ["success", "Flushed", "state: ERR", "event: ", "memory: ", "payload="]
INFINIBAND_OUTCOMES = [
    "local length error",
    "local protection error",
    "remote access error",
    "remote invalid request error",
    "RNR retry counter exceeded",
    "state: SQE",
    "immediate",
    "syndrome=",
]
IWARP_OUTCOMES = ["hdrct_d=1", "hdrct_r=1", "last_flag=0"]


def difference(what: str, names: tuple[str, str], ours: list[str], theirs: list[str]) -> list[str]:
    lines = list(difflib.unified_diff(ours, theirs, n=2, lineterm=""))[3:]
    if not lines:
        return []
    return [f"  {what}, - {names[0]}, + {names[1]}:"] + [f"    {line}" for line in lines[:20]]


def first_difference(local: Seed, captured: Seed, wire: Seed) -> list[str]:
    runs = {"local": local, "captured": captured, "wire": wire}
    for index in sorted({index for seed in runs.values() for index in seed.steps}):
        if any(index not in seed.steps for seed in runs.values()):
            return [f" step {index} is not taken in every run"]
        found = []
        for name in ("captured", "wire"):
            for end in (0, 1):
                found += difference(
                    f"what end {end} sees",
                    ("local", name),
                    local.steps[index].seen[end],
                    runs[name].steps[index].seen[end],
                )
        ours, theirs = decode.comparable(captured.steps[index], wire.steps[index])
        found += difference("the packets", ("local", "wire"), ours, theirs)
        if found:
            return [f" step {index}: {local.steps[index].title}"] + found
    return []


def outcomes_missed(seeds: list[Seed]) -> list[str]:
    steps = [step for seed in seeds for step in seed.steps.values()]
    text = "\n".join(line for step in steps for lines in step.seen for line in lines)
    text += "\n".join(packet.text for step in steps for packet in step.packets)
    wanted = OUTCOMES + (INFINIBAND_OUTCOMES if "psn=" in text else IWARP_OUTCOMES)
    return [outcome for outcome in wanted if outcome not in text]


def main() -> int:
    directory = Path(sys.argv[1])
    local, captured, wire = (read_seeds(directory / name) for name in ("local", "captured", "wire"))
    decode.add_packets(
        [(directory / "captured.pcapng", captured), (directory / "wire.pcapng", wire)]
    )
    failed = []
    for seeds in zip(local, captured, wire, strict=True):
        found = first_difference(*seeds)
        if found:
            failed.append(seeds[0].number)
        if found and len(failed) <= SEEDS_SHOWN:
            print(f"seed {seeds[0].number}: {seeds[0].title}", *found, sep="\n")
    steps = [step for seed in wire for step in seed.steps.values()]
    packets = sum(len(step.packets) for step in steps)
    print(f"{len(wire)} seeds, {len(steps)} steps, {packets} packets; these differ: {failed}")
    missed = outcomes_missed(wire) if len(wire) >= FULL_BATCH else []
    if missed:
        print(f"no step has come to any of these: {missed}")
    return 1 if failed or missed else 0


if __name__ == "__main__":
    sys.exit(main())
