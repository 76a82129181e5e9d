#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Measures softhca against its peers, and prints the tables of docs/performance.md.

Where two cores lie relative to each other moves single figures severalfold on a shared machine. So
each round measures softhca and its peer back to back, and the result is the median of the ratios.
"""
import argparse
import json
import os
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

MIB = 1 << 20
TIME_LIMIT = 120


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def output(command: Sequence[str]) -> str:
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=TIME_LIMIT
    ).stdout


def pair(server: Sequence[str], client: Sequence[str], ready: Callable[[], bool]) -> str:
    """Runs the two on CPUs 0 and 1, and returns what the client printed."""
    with subprocess.Popen(["taskset", "-c", "0", *server], stdout=subprocess.DEVNULL) as process:
        try:
            while not ready() and process.poll() is None:
                time.sleep(0.005)
            text = output(["taskset", "-c", "1", *client])
            process.wait(TIME_LIMIT)
        finally:
            process.kill()
    return text


def listens(port: int) -> bool:
    return bool(output(["ss", "-Hltn", f"sport = {port}"]))


def iterations(size: int, latency: bool) -> int:
    return max(2000, min(100_000 if latency else 2_000_000, (4 << 30) // max(size, 2048)))


def ucx(test: str, size: int) -> float:
    """Microseconds for tag_lat; for tag_bw, millions of messages a second."""
    port = free_port()
    command = ["env", "UCX_TLS=sm", "UCX_LOG_LEVEL=error", "ucx_perftest", "-p", str(port)]
    count = iterations(size, test == "tag_lat")
    options = ["127.0.0.1", "-t", test, "-s", str(size), "-n", str(count), "-w", "200", "-fv"]
    fields = pair(command, command + options, partial(listens, port)).split()[-1].split(",")
    return float(fields[1]) if test == "tag_lat" else float(fields[-1]) / 1e6


@dataclass
class Bench:
    build: Path
    rounds: int

    def softhca(self, *words: str) -> list[str]:
        return [str(self.build / "bin/softhca"), *words]

    def perftest(self, tool: str, size: int, *options: str, cm: bool = False) -> float:
        """In the same units as ucx()."""
        port, fabric = free_port(), f"bench-{os.getpid()}"
        latency = tool.endswith("lat")
        words = [tool, "-F", "-p", str(port), "-s", str(size), "-n", str(iterations(size, latency))]
        words += ["-R"] * cm

        def run(host: str) -> list[str]:
            return self.softhca("run", "--fabric", fabric, "--host", host, *options, "--", *words)

        def cm_listens() -> bool:
            status = subprocess.run(
                self.softhca("status", "--fabric", fabric), capture_output=True, text=True
            )
            return f":{port}" in status.stdout

        text = pair(run("1"), run("2") + ["127.77.0.1"], cm_listens if cm else partial(listens, port))
        rows = [line.split() for line in text.splitlines()]
        return float(next(row for row in rows if row[:1] == [str(size)])[4])

    def limit(self, kind: str) -> float:
        return float(output([str(self.build / "tests/bench/bench-limits"), kind]))

    def verbs(self, *words: str) -> dict[str, float]:
        program = str(self.build / "tests/bench/bench-verbs")
        return dict(json.loads(output(self.softhca("run", "--private", "--", program, *words))))

    def compare(
        self, name: str, unit: str, ours: Callable[[], float], peer: str, theirs: Callable[[], float]
    ) -> None:
        row(name, unit, peer, [(ours(), theirs()) for _ in range(self.rounds)])


def row(name: str, unit: str, peer: str, results: Sequence[tuple[float, float]]) -> None:
    ours, theirs = (statistics.median(column) for column in zip(*results))
    ratios = [a / b for a, b in results]
    print(
        f"| {name} | {ours:.3g} {unit} | {peer}, {theirs:.3g} {unit} | "
        f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) |",
        flush=True,
    )


def gigabytes(rate: Callable[[], float]) -> Callable[[], float]:
    return lambda: rate() * MIB / 1e3


def peers(bench: Bench) -> None:
    test, compare = bench.perftest, bench.compare
    line, copy = partial(bench.limit, "line"), partial(bench.limit, "copy")
    compare("`ib_write_lat`, 8 B", "µs", partial(test, "ib_write_lat", 8), "cache line", line)
    for tool, unit, peer in ("ib_send_lat", "µs", "tag_lat"), ("ib_send_bw", "M/s", "tag_bw"):
        compare(f"`{tool}`, 8 B", unit, partial(test, tool, 8), f"UCX {peer}", partial(ucx, peer, 8))
    for tool, peer, theirs in (
        ("ib_send_bw", "UCX tag_bw", gigabytes(partial(ucx, "tag_bw", MIB))),
        ("ib_write_bw", "`memcpy`", copy),
        ("ib_read_bw", "`memcpy`", copy),
    ):
        compare(f"`{tool}`, 1 MiB", "GB/s", gigabytes(partial(test, tool, MIB)), peer, theirs)


def variants(bench: Bench) -> None:
    latency = partial(bench.perftest, "ib_send_lat", 8)
    bandwidth = partial(bench.perftest, "ib_write_bw", MIB)
    for model in "mthca", "mthca-tavor", "cxgb3":
        options, cm = ("--hca", model), model == "cxgb3"
        bench.compare(f"{model}, `ib_send_lat`", "µs", partial(latency, *options, cm=cm), "mlx4", latency)
        ours = gigabytes(partial(bandwidth, *options, cm=cm))
        bench.compare(f"{model}, `ib_write_bw`", "GB/s", ours, "mlx4", gigabytes(bandwidth))
    for words in "--check", "--dma copy":
        ours = partial(latency, *words.split())
        bench.compare(f"`{words}`, `ib_send_lat`", "µs", ours, "default", latency)
    small, pages = (lambda k=kind: bench.verbs(k)["latency"] for kind in ("malloc", "pages"))
    bench.compare("send into 200 B from `malloc`", "µs", small, "whole pages", pages)


def scale(bench: Bench) -> None:
    crowds = {n: [bench.verbs("crowd", str(n)) for _ in range(bench.rounds)] for n in (2500, 10000)}
    results = [(run["crowded"], run["alone"]) for run in crowds[10000]]
    row("beside 10,000 QPs and 100,000 regions", "µs", "alone", results)

    def median(runs: Sequence[dict[str, float]], key: str) -> str:
        return f"{statistics.median(run[key] for run in runs):.3g}"

    opens = [bench.verbs("open") for _ in range(bench.rounds)]
    print("\n| Cost | Time | Memory |\n|---|---|---|")
    for name, key in ("opening the device", "open"), ("registering 8 GiB, untouched", "huge"):
        print(f"| {name} | {median(opens, key + '_ms')} ms | {median(opens, key + '_mib')} MiB |")
    print(f"| a second of idling | {median(opens, 'idle_us')} µs of CPU | |")
    for n, runs in crowds.items():
        print(f"| {n:,} QPs, {10 * n:,} regions | {median(runs, 'seconds')} s | {median(runs, 'mib')} MiB |")


def plot(bench: Bench, path: Path) -> None:
    lines = []
    for size in (8 << 2 * step for step in range(10)):
        figures = [bench.perftest("ib_send_lat", size), ucx("tag_lat", size)]
        rates = bench.perftest("ib_send_bw", size), ucx("tag_bw", size)
        lines.append(" ".join(map(str, [size, *figures, *(rate * size / 1e3 for rate in rates)])))
    script = "\n".join(["$sizes << END", *lines, "END", Path(__file__).with_name("plot.gp").read_text()])
    with path.open("w") as picture:
        subprocess.run(["gnuplot"], input=script, text=True, stdout=picture, check=True)


def main() -> None:
    parts = {"peers": peers, "variants": variants, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build directory")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", choices=[*parts, "plot"], action="append")
    arguments = parser.parse_args()
    bench = Bench(arguments.build, arguments.rounds)
    wanted = arguments.only or [*parts, "plot"]

    print("| Measure | softhca | Peer | Ratio (range) |\n|---|---|---|---|")
    for name, part in parts.items():
        if name in wanted:
            part(bench)
    if "plot" in wanted:
        plot(bench, bench.build / "performance.svg")
        print(f"\nThe plot is {bench.build / 'performance.svg'}.")


if __name__ == "__main__":
    main()
