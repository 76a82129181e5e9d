#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Runs the probe on softhca, and compares its answers with those that Linux gave.

Every field that differs needs a row in differences.tsv, and every row must account for exactly as
many trials as it says.
"""

import argparse
import csv
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
MODELS = {"rxe": "mlx4-roce", "siw": "cxgb3"}
ABSENT = "-"

Outcome = dict[str, str]


@dataclass
class Row:
    line: int
    count: int
    trials: re.Pattern[str]
    answers: list[str]
    explained: set[str] = field(default_factory=set)


def parse_answers(text: str) -> dict[str, Outcome]:
    answers: dict[str, Outcome] = {}
    for line in text.splitlines():
        trial, _, fields = line.rpartition(": ")
        if not trial or trial in answers:
            sys.exit(f"malformed or repeated answer: {line}")
        answers[trial] = {}
        for item in fields.split():
            name, _, value = item.partition("=")
            answers[trial][name] = value
    return answers


def read_rows(driver: str) -> list[Row]:
    rows = []
    with open(HERE / "differences.tsv", encoding="utf-8", newline="") as file:
        reader = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        for row in reader:
            if not all(row.values()) or row["driver"] not in MODELS:
                sys.exit(f"differences.tsv:{reader.line_num}: a column is missing or wrong")
            if row["driver"] == driver:
                trials = re.compile(row["trials"])
                rows.append(Row(reader.line_num, int(row["count"]), trials, row["adapter"].split()))
    return rows


def find_unexplained(trial: str, linux: Outcome, ours: Outcome, rows: list[Row]) -> list[str]:
    """A field that only one side has follows from another that differs, and needs no row."""
    differing = [name for name in ours if name in linux and ours[name] != linux[name]]
    if not differing:
        differing = [name for name in {**linux, **ours} if ours.get(name) != linux.get(name)]
    unexplained = []
    for name in differing:
        answer = f"{name}={ours.get(name, ABSENT)}"
        row = next((r for r in rows if answer in r.answers and r.trials.fullmatch(trial)), None)
        if row:
            row.explained.add(trial)
        else:
            unexplained.append(f"{answer} (Linux: {linux.get(name, ABSENT)})")
    return unexplained


def ask_softhca(softhca: str, probe: str, driver: str, seed: int) -> str:
    command = [softhca, "run", "--private", "--hca", MODELS[driver], "--host", "1"]
    command += ["--provider", "own", "--", probe]
    command += ["-s", str(seed), "-e", "SOFTHCA_HOST=2", "127.77.0.1", "127.77.0.2"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        tails = result.stdout.splitlines()[-3:] + result.stderr.splitlines()[-5:]
        sys.exit("\n".join([*tails, f"the probe exited with {result.returncode}"]))
    return result.stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("softhca")
    parser.add_argument("probe")
    parser.add_argument("driver", choices=MODELS)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    linux = parse_answers((HERE / f"{args.driver}.txt").read_text(encoding="utf-8"))
    ours = parse_answers(ask_softhca(args.softhca, args.probe, args.driver, args.seed))
    rows = read_rows(args.driver)
    problems = [f"{trial}: tried on one side only" for trial in sorted(linux.keys() ^ ours.keys())]
    for trial in (trial for trial in linux if trial in ours):
        if unexplained := find_unexplained(trial, linux[trial], ours[trial], rows):
            problems.append(f"{trial}: {', '.join(unexplained)}")
    for row in rows:
        if len(row.explained) != row.count or not row.explained:
            problems.append(
                f"differences.tsv:{row.line}: explains {len(row.explained)} trials, not {row.count}"
            )

    same = sum(ours.get(trial) == outcome for trial, outcome in linux.items())
    print(*problems, sep="\n", end="\n" if problems else "")
    print(
        f"{args.driver} and {MODELS[args.driver]}, seed {args.seed}: {len(linux)} trials, "
        f"{same} alike, {len(rows)} rows for the rest, {len(problems)} problems"
    )
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
