#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Measures softhca against its peers, and prints the tables of docs/performance.md.

Where two cores lie relative to each other moves single figures severalfold on a shared machine. So
each round measures softhca and its peer back to back, and the result is the median of the ratios.
Programs run with default options and an idle second thread, unless a row says otherwise.
"""
import argparse
import json
import os
import re
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

KIB = 1 << 10
MIB = 1 << 20
TIME_LIMIT = 120

Measure = Callable[[], float]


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
    if latency:
        return max(1000, min(50_000, (256 << 20) // size))
    return max(2000, min(2_000_000, (4 << 30) // size))


def ucx(test: str, size: int) -> float:
    """Microseconds for tag_lat; for tag_bw, millions of messages a second."""
    port = free_port()
    command = ["env", "UCX_TLS=sm", "UCX_LOG_LEVEL=error", "ucx_perftest", "-p", str(port)]
    count = iterations(size, test == "tag_lat")
    options = ["127.0.0.1", "-t", test, "-s", str(size), "-n", str(count), "-w", "200", "-fv"]
    fields = pair(command, command + options, partial(listens, port)).split()[-1].split(",")
    return float(fields[1]) if test == "tag_lat" else float(fields[-1]) / 1e6


@dataclass(frozen=True)
class Aim:
    """Bounds on a ratio."""

    least: float = 0
    most: float = 0

    def judge(self, ratio: float) -> str:
        if not self.least and not self.most:
            return ""
        met = ratio >= self.least if self.least else ratio <= self.most
        bound = f"at least {self.least:g}" if self.least else f"at most {self.most:g}"
        return bound if met else f"{bound}: **missed**"


@dataclass
class Bench:
    build: Path
    command: Path
    rounds: int
    rows: re.Pattern[str]

    def wants(self, name: str) -> bool:
        return bool(self.rows.search(name.replace("`", "")))

    def softhca(self, *words: str) -> list[str]:
        return [str(self.command), *words]

    def with_idle_thread(self, *words: str) -> list[str]:
        library = (self.build / "tests/bench/libbench-idle-thread.so").resolve(strict=True)
        return ["sh", "-c", 'LD_PRELOAD="$LD_PRELOAD:$0" exec "$@"', str(library), *words]

    def perftest(
        self,
        tool: str,
        size: int,
        *options: str,
        cm: bool = False,
        threaded: bool = True,
        denied: bool = False,
        buffers: Sequence[str] = (),
    ) -> float:
        """In the same units as ucx(). The buffers are files for the two ends to map."""
        port, fabric = free_port(), f"bench-{os.getpid()}"
        latency = tool.endswith("lat")
        words = [tool, "-F", "-p", str(port), "-s", str(size), "-n", str(iterations(size, latency))]
        words += ["-R"] * cm
        if threaded:
            words = self.with_idle_thread(*words)
        prefix = [str(self.build / "tests/memory/deny-copy-calls")] * denied

        def run(end: int) -> list[str]:
            place = "--fabric", fabric, "--host", str(end + 1)
            memory = [f"--mmap={buffers[end]}"] if buffers else []
            return prefix + self.softhca("run", *place, *options, "--", *words, *memory)

        def cm_listens() -> bool:
            status = subprocess.run(
                self.softhca("status", "--fabric", fabric), capture_output=True, text=True
            )
            return f":{port}" in status.stdout

        text = pair(run(0), run(1) + ["127.77.0.1"], cm_listens if cm else partial(listens, port))
        rows = [line.split() for line in text.splitlines()]
        return float(next(row for row in rows if row[:1] == [str(size)])[4])

    def limit(self, kind: str) -> float:
        return float(output([str(self.build / "tests/bench/bench-limits"), kind]))

    def verbs(self, *words: str) -> dict[str, float]:
        program = self.with_idle_thread(str(self.build / "tests/bench/bench-verbs"), *words)
        return dict(json.loads(output(self.softhca("run", "--private", "--", *program))))

    def compare(
        self, name: str, unit: str, ours: Measure, peer: str, theirs: Measure, aim: Aim = Aim()
    ) -> None:
        if self.wants(name):
            row(name, unit, peer, [(ours(), theirs()) for _ in range(self.rounds)], aim)


def row(
    name: str, unit: str, peer: str, results: Sequence[tuple[float, float]], aim: Aim = Aim()
) -> None:
    ours, theirs = (statistics.median(column) for column in zip(*results))
    ratios = [a / b for a, b in results]
    ratio = statistics.median(ratios)
    print(
        f"| {name} | {ours:.3g} {unit} | {peer}, {theirs:.3g} {unit} | "
        f"{ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f}) | {aim.judge(ratio)} |",
        flush=True,
    )


def gigabytes(rate: Measure) -> Measure:
    return lambda: rate() * MIB / 1e3


def label(tool: str, size: int) -> str:
    unit, name = (MIB, "MiB") if size >= MIB else (KIB, "KiB") if size >= KIB else (1, "B")
    return f"`{tool}`, {size // unit} {name}"


def against_ucx(bench: Bench, tool: str, size: int, aim: Aim) -> None:
    test, unit = ("tag_lat", "µs") if tool.endswith("lat") else ("tag_bw", "M/s")
    ours: Measure = partial(bench.perftest, tool, size)
    theirs: Measure = partial(ucx, test, size)
    if size == MIB:
        unit, ours, theirs = "GB/s", gigabytes(ours), gigabytes(theirs)
    bench.compare(label(tool, size), unit, ours, f"UCX {test}", theirs, aim)


def peers(bench: Bench) -> None:
    against_ucx(bench, "ib_send_lat", 8, Aim(most=1.1))
    against_ucx(bench, "ib_send_bw", 8, Aim(least=0.75))
    against_ucx(bench, "ib_send_bw", MIB, Aim(least=1.5))
    for power in range(6, 17):
        against_ucx(bench, "ib_send_lat", 1 << power, Aim(most=1.5))
    latency, bare = partial(bench.perftest, "ib_write_lat", 8), partial(bench.limit, "call")
    bench.compare(label("ib_write_lat", 8), "µs", latency, "`process_vm_writev`", bare, Aim(most=1.25))
    for tool, call in ("ib_write_bw", "writev"), ("ib_read_bw", "readv"):
        rate, bare = gigabytes(partial(bench.perftest, tool, MIB)), partial(bench.limit, call)
        bench.compare(label(tool, MIB), "GB/s", rate, f"`process_vm_{call}`", bare, Aim(least=0.9))
    for size in 8, 4 * KIB, 64 * KIB:
        allowed = partial(bench.perftest, "ib_send_lat", size)
        name = f"`process_vm_writev` denied, {label('ib_send_lat', size)}"
        bench.compare(name, "µs", partial(allowed, denied=True), "allowed", allowed, Aim(most=1.2))


def memory(bench: Bench) -> None:
    region, fork = (lambda k=key: bench.verbs("touched")[k] for key in ("region_ms", "fork_ms"))
    name = "registering and deregistering 1 GiB, touched"
    bench.compare(name, "ms", region, "the aim", lambda: 20, Aim(most=1))
    bare = partial(bench.limit, "fork")
    bench.compare("`fork` with 1 GiB registered", "ms", fork, "no softhca", bare, Aim(most=1.2))

    def in_shared_memory() -> float:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
            files = [Path(directory, name) for name in ("server", "client")]
            for file in files:
                file.write_bytes(bytes(MIB))
            return bench.perftest("ib_write_lat", 8, buffers=[str(file) for file in files])

    name = f"POSIX shared memory, {label('ib_write_lat', 8)}"
    bench.compare(name, "µs", in_shared_memory, "cache line", partial(bench.limit, "line"))


def sharing(bench: Bench) -> None:
    """With one thread, or no page would be shared."""

    def compare(tool: str, size: int, unit: str, peer: str, theirs: Measure) -> None:
        ours = partial(bench.perftest, tool, size, "--dma", "share", threaded=False)
        name = f"`--dma share`, {label(tool, size)}"
        bench.compare(name, unit, gigabytes(ours) if size == MIB else ours, peer, theirs)

    compare("ib_send_lat", 8, "µs", "UCX tag_lat", partial(ucx, "tag_lat", 8))
    compare("ib_send_bw", 8, "M/s", "UCX tag_bw", partial(ucx, "tag_bw", 8))
    compare("ib_send_bw", MIB, "GB/s", "UCX tag_bw", gigabytes(partial(ucx, "tag_bw", MIB)))
    compare("ib_write_lat", 8, "µs", "cache line", partial(bench.limit, "line"))
    for tool in "ib_write_bw", "ib_read_bw":
        compare(tool, MIB, "GB/s", "`memcpy`", partial(bench.limit, "copy"))


def variants(bench: Bench) -> None:
    latency = partial(bench.perftest, "ib_send_lat", 8)
    bandwidth = partial(bench.perftest, "ib_write_bw", MIB)
    for model in "mthca", "mthca-tavor", "cxgb3":
        options, cm = ("--hca", model), model == "cxgb3"
        bench.compare(f"{model}, `ib_send_lat`", "µs", partial(latency, *options, cm=cm), "mlx4", latency)
        ours = gigabytes(partial(bandwidth, *options, cm=cm))
        bench.compare(f"{model}, `ib_write_bw`", "GB/s", ours, "mlx4", gigabytes(bandwidth))
    mlx5 = "--hca", "mlx5"
    name, peer = "mlx5, `ib_send_lat`", "a trapped store and mlx4"
    bench.compare(
        name, "µs", partial(latency, *mlx5), peer, lambda: bench.limit("trap") + latency(), Aim(most=1.5)
    )
    ours = gigabytes(partial(bandwidth, *mlx5))
    bench.compare("mlx5, `ib_write_bw`", "GB/s", ours, "mlx4", gigabytes(bandwidth))
    small, pages = (lambda k=kind: bench.verbs(k)["latency"] for kind in ("malloc", "pages"))
    bench.compare("send into 200 B from `malloc`", "µs", small, "whole pages", pages)


def checking(bench: Bench) -> None:
    """The time of a message, so that each ratio is a cost."""

    def each(tool: str, size: int, *options: str) -> float:
        figure = bench.perftest(tool, size, *options)
        return figure if tool.endswith("lat") else 1 / figure

    for tool in "ib_send_lat", "ib_send_bw", "ib_write_bw", "ib_read_bw":
        for size in 8, 512, 4 * KIB, 64 * KIB, MIB:
            plain = partial(each, tool, size)
            name = f"`--check`, {label(tool, size)}"
            bench.compare(name, "µs", partial(plain, "--check"), "default", plain, Aim(most=4))


def scale(bench: Bench) -> None:
    @cache
    def runs(*words: str) -> list[dict[str, float]]:
        return [bench.verbs(*words) for _ in range(bench.rounds)]

    name = "beside 10,000 QPs and 100,000 regions"
    if bench.wants(name):
        row(name, "µs", "alone", [(run["crowded"], run["alone"]) for run in runs("crowd", "10000")])

    costs = [
        ("opening the device", ["open"], "{open_ms:.3g} ms | {open_mib:.3g} MiB"),
        ("registering 8 GiB, untouched", ["open"], "{huge_ms:.3g} ms | {huge_mib:.3g} MiB"),
        ("a second of idling", ["open"], "{idle_us:.3g} µs of CPU |"),
    ]
    for n in 2500, 10000:
        costs += [(f"{n:,} QPs, {10 * n:,} regions", ["crowd", str(n)], "{seconds:.3g} s | {mib:.3g} MiB")]
    costs = [cost for cost in costs if bench.wants(cost[0])]
    if costs:
        print("\n| Cost | Time | Memory |\n|---|---|---|")
    for name, words, cells in costs:
        results = runs(*words)
        medians = {key: statistics.median(run[key] for run in results) for key in results[0]}
        print(f"| {name} | {cells.format(**medians)} |", flush=True)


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
    parts = {part.__name__: part for part in (peers, memory, sharing, variants, checking, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build directory")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=[*parts, "plot"], action="append")
    parser.add_argument(
        "--rows", metavar="REGEX", default="", help="only rows whose names, without backticks, match"
    )
    parser.add_argument("--softhca", type=Path, help="another command to measure, such as a release's")
    arguments = parser.parse_args()
    command = arguments.softhca or arguments.build / "bin/softhca"
    bench = Bench(arguments.build, command, arguments.rounds, re.compile(arguments.rows))
    wanted = arguments.only or ([*parts] if arguments.rows else [*parts, "plot"])

    print("| Measure | softhca | Peer | Ratio (range) | Aim |\n|---|---|---|---|---|")
    for name, part in parts.items():
        if name in wanted:
            part(bench)
    if "plot" in wanted:
        plot(bench, bench.build / "performance.svg")
        print(f"\nThe plot is {bench.build / 'performance.svg'}.")


if __name__ == "__main__":
    main()
