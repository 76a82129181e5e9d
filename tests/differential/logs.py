# SPDX-License-Identifier: MIT
"""Reads the logs that the two ends of requests.c write."""

from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path


@dataclass
class Packet:
    sender: int
    text: str
    position: int = 0  # how far its PSN is from the requester's first
    is_request: bool = False
    is_ack: bool = False
    is_nak: bool = False  # or a TERMINATE
    is_dispensable: bool = False  # if the step ends the connection, timing decides whether it goes


@dataclass
class Step:
    title: str
    start: Decimal = Decimal("Infinity")
    seen: tuple[list[str], list[str]] = field(default_factory=lambda: ([], []))
    packets: list[Packet] = field(default_factory=list)


@dataclass
class End:
    """The numbers that differ from run to run."""

    numbers: dict[str, int] = field(default_factory=dict)
    keys: dict[int, str] = field(default_factory=dict)


@dataclass
class Seed:
    number: int
    title: str
    ends: tuple[End, End] = field(default_factory=lambda: (End(), End()))
    steps: dict[int, Step] = field(default_factory=dict)


def read_end(path: Path, end: int, seeds: dict[int, Seed]) -> None:
    for line in path.read_text().splitlines():
        words = line.split()
        title = line.partition(": ")[2]
        if words[0] == "seed":
            number = int(words[1][:-1])
            seed = seeds.setdefault(number, Seed(number, title))
        elif words[0] == "step":
            step = seed.steps.setdefault(int(words[1][:-1]), Step(title))
        elif words[0] != "#":
            step.seen[end].append(line)
        elif words[1] == "time":
            step.start = min(step.start, Decimal(words[2]))
        elif words[1] == "key":
            seed.ends[end].keys[int(words[3])] = words[2]
        else:
            seed.ends[end].numbers[words[1]] = int(words[2])


def read_seeds(stem: Path) -> list[Seed]:
    seeds: dict[int, Seed] = {}
    for end in (0, 1):
        read_end(stem.with_suffix(f".{end}"), end, seeds)
    return list(seeds.values())
