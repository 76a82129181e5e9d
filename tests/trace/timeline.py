#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""--trace and `softhca status --watch`, on the distribution's programs."""

import collections
import contextlib
import json
import os
import pathlib
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest

SOFTHCA = os.environ["SOFTHCA_COMMAND"]
LIMIT = 120  # seconds


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def end_of(event):
    return event["ts"] + event["dur"]


class OnFabric(unittest.TestCase):
    def setUp(self):
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.work = pathlib.Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.trace = self.work / 'a "trace".json'
        self.fabric = ["--fabric", f"trace-{os.getpid()}"]

    def start(self, *words, **options):
        options.setdefault("stdout", subprocess.DEVNULL)
        process = self.stack.enter_context(subprocess.Popen(words, text=True, **options))
        self.addCleanup(process.terminate)
        return process

    def run_softhca(self, *words, **options):
        return subprocess.run([SOFTHCA, *words], capture_output=True, text=True, timeout=LIMIT,
                              check=False, **options)

    def await_listener(self, port):
        deadline = time.monotonic() + LIMIT
        while not (subprocess.check_output(["ss", "-Htln", f"sport = :{port}"]) or
                   f":{port}" in self.run_softhca("status", *self.fabric).stdout):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def start_pair(self, options, server, client=None):
        """Two runs, as from two terminals."""
        port = free_port()
        run = [SOFTHCA, "run", *self.fabric, *options]
        first = self.start(*run, "--", *server, "-p", str(port))
        self.await_listener(port)
        client = [*client, "-p", str(port)] if client else [*server, "-p", str(port), "127.77.0.1"]
        return first, self.start(*run, "--host", "2", "--", *client)

    def trace_pair(self, options, server, client=None):
        for process in self.start_pair(["--trace", self.trace, *options], server, client):
            self.assertEqual(process.wait(LIMIT), 0)
        return self.load()

    def load(self):
        return json.loads(self.trace.read_text(encoding="ascii"))


class Trace(OnFabric):
    def check_nesting(self, events):
        """Perfetto drops a slice that overlaps another on its track only in part."""
        tracks = collections.defaultdict(list)
        for event in sorted((e for e in events if e["ph"] == "X"),
                            key=lambda e: (e["ts"], -e["dur"])):
            stack = tracks[event["pid"], event["tid"]]
            while stack and end_of(stack[-1]) <= event["ts"]:
                stack.pop()
            if stack:
                self.assertLessEqual(end_of(event), end_of(stack[-1]) + 0.001)
            stack.append(event)
        named = {(e["pid"], e["tid"]) for e in events if e["name"] == "thread_name"}
        self.assertLessEqual(set(tracks), named)

    def test_both_ends_of_each_message(self):
        for options in (["--hca", "mlx4"], ["--hca", "mthca", "--provider", "stock"],
                        ["--hca", "mlx5"]):
            events = self.trace_pair(options, ["ibv_rc_pingpong", "-e", "-n", "50", "-s", "100"])
            self.check_nesting(events)
            names = {e["args"]["name"]: e["pid"] for e in events if e["name"] == "process_name"}
            self.assertEqual(set(names), {"host 1: ibv_rc_pingpong", "host 2: ibv_rc_pingpong"})
            for pid in names.values():
                self.check_end([e for e in events if e["pid"] == pid and e["ph"] == "X"], events)

    def check_end(self, own, events):
        verbs = [e["name"] for e in own if e["cat"] == "verb"]
        self.assertEqual(verbs[0], "ibv_open_device")
        self.assertEqual(verbs.count("ibv_modify_qp"), 3)
        self.assertGreaterEqual(sum(e["cat"] == "doorbell" for e in own), 50)
        done = collections.Counter(e["name"] for e in own
                                   if e["args"].get("status") == "IBV_WC_SUCCESS")
        self.assertEqual(done, {"send completion": 50, "receive completion": 50})
        sends = [e for e in own if e["args"].get("outcome") == "delivered"]
        self.assertEqual([e["args"]["request"] for e in sends], list(range(50)))
        arrivals = {e["bind_id"]: e for e in events if e.get("flow_in")}
        for send in sends:
            arrival = arrivals[send["bind_id"]]
            self.assertNotEqual(arrival["pid"], send["pid"])
            self.assertEqual(arrival["args"]["qp"], send["args"]["peer_qp"])
            self.assertEqual((send["args"]["bytes"], arrival["args"]["bytes"]), (100, 100))
            self.assertTrue(send["ts"] <= arrival["ts"] <= end_of(send))

    def test_connections_and_faults(self):
        rping = ["rping", "-C", "3", "-V", "-a", "127.77.0.1"]
        events = self.trace_pair(["--hca", "cxgb3", "--fault", "drop:nth=5"],
                                 [*rping, "-s"], [*rping, "-c"])
        self.check_nesting(events)
        self.assertLessEqual({"rdma_listen", "rdma_connect", "rdma_accept", "read", "write",
                              "RDMA_CM_EVENT_CONNECT_REQUEST", "RDMA_CM_EVENT_ESTABLISHED",
                              "drop:nth=5"}, {e["name"] for e in events})

    def test_failures_and_events(self):
        self.run_softhca("run", *self.fabric, "--trace", self.trace, "--fault", "device-fatal",
                         "--", "ibv_rc_pingpong")
        events = self.load()
        self.assertIn("IBV_EVENT_DEVICE_FATAL", [e["name"] for e in events])
        self.assertIn("EIO", [e["args"].get("result") for e in events])

    def test_killed_processes_lose_nothing(self):
        pair = self.start_pair(["--trace", self.trace],
                               ["ibv_rc_pingpong", "-e", "-n", "100000000"])
        while self.trace.stat().st_size < 500000:
            self.assertIsNone(pair[1].poll())
            time.sleep(0.01)
        status = json.loads(self.run_softhca("status", "--json", *self.fabric).stdout)
        for process in status["processes"]:
            os.kill(process["pid"], signal.SIGKILL)
        for process in pair:
            process.wait(LIMIT)
        self.assertGreaterEqual(sum(e["name"] == "send completion" for e in self.load()),
                                sum(qp["sends_done"] for qp in status["qps"]) - 2)

    def test_a_run_starts_afresh_and_a_shell_adds(self):
        def opens():
            return sum(e["name"] == "ibv_open_device" for e in self.load())

        self.trace.write_text("something else")
        for _ in range(2):
            self.run_softhca("run", "--private", "--trace", self.trace.name, "--", "sh", "-c",
                             "cd /; ibv_devinfo", cwd=self.work)
            self.assertEqual(opens(), 1)
        subprocess.run(["sh", "-c", 'eval "$("$0" env --private --trace "$1")"; '
                        "ibv_devinfo; ibv_devinfo", SOFTHCA, self.trace],
                       stdout=subprocess.DEVNULL, check=True)
        self.assertEqual(opens(), 2)

    def test_any_name_stays_text(self):
        program = os.fsencode(self.work) + b'/q"\\\xff\n'
        os.symlink(shutil.which("ibv_devinfo"), program)
        self.run_softhca("run", "--private", "--trace", self.trace, "--", program)
        self.assertIn("host 1: q????", [e["args"].get("name") for e in self.load()])

    def test_size_limit_spares_the_program(self):
        result = self.run_softhca("run", "--private", "--trace", self.trace, "--", "bash", "-c",
                                  'truncate -s 512M "$SOFTHCA_TRACE"; ibv_devinfo')
        self.assertEqual(result.returncode, 0)
        self.assertIn("ends here", result.stderr)
        self.assertEqual(self.trace.stat().st_size, 512 << 20)

    def test_bad_places(self):
        for place in (self.work / "missing" / "trace", self.work, "/dev/null"):
            result = self.run_softhca("run", "--private", "--trace", place, "--", "true")
            self.assertEqual(result.returncode, 125)
            self.assertIn(f"--trace cannot write {place}", result.stderr)


class Watch(OnFabric):
    def test_rates_and_depths(self):
        """The fabric starts after the watch, and a slow link keeps the send queue full."""
        watch = self.start(SOFTHCA, "status", "--watch", "--json", *self.fabric,
                           stdout=subprocess.PIPE)
        self.assertFalse(json.loads(watch.stdout.readline())["running"])
        self.start_pair(["--fault", "rate:gbps=0.08"],
                        ["ib_send_bw", "-F", "-e", "-n", "100000", "-t", "16", "-Q", "1"])
        text = self.start(SOFTHCA, "status", "--watch", *self.fabric, stdout=subprocess.PIPE)
        for _ in range(LIMIT):
            status = json.loads(watch.stdout.readline())
            senders = [qp for qp in status["qps"]
                       if qp["sends_done_per_second"] and qp["sends_waiting"]]
            if senders:
                break
        sent, = (p["sent_bytes_per_second"] for p in status["ports"]
                 if (p["host"], p["port"]) == (2, 1))
        self.assertTrue(0 < sent < 2 * 0.08e9 / 8, sent)
        self.assertAlmostEqual(senders[0]["sends_done_per_second"] * 65536 / sent, 1, delta=0.5)
        self.assertLessEqual(senders[0]["sends_waiting"], senders[0]["send_depth"])
        self.assertTrue(any(qp["receives_waiting"] for qp in status["qps"]))
        self.assertTrue(all(cq["pending"] <= cq["capacity"] for cq in status["cqs"]))
        self.assertEqual(len(status["cqs"]), 4)
        self.assertIn("SENT-BYTES/S", "".join(text.stdout.readline() for _ in range(4)))


if __name__ == "__main__":
    unittest.main()
