# SPDX-License-Identifier: MIT
"""usage: run.py SOFTHCA PROGRAMS [Rules | Loops | Strict | Tools | Reporting | Manual | CLASS.TEST]...

Runs each wrong program and its corrected twin. The SOFTHCA_* variables give the configuration.
A program's needs are:

    check           only --check finds it; any other must be found without that too
    warning, note   its level, if that is not error
    risk            only --check finds it, as a warning, and --check=strict as an error
    race            under --check=strict the wrong way has its consequence within 10 seeds
    sound           both ways are right
    fails           a request fails on purpose
    exceeds         the wrong way passes what it has asked for before it fails
    lenient         its right way too counts on an adapter that is not strict
    spins           two processes spin, which takes long on a busy machine
    tool            it is for memcheck and AddressSanitizer
    own             our provider finds it, and a stock one does not
    a model         it runs on that model, and only in the default configuration
    unlisted        the manual does not show its message
    leaks           it does not clean up
    cut             the wrong way runs with the link down
    slow            both ways run with a delay

CHECKS_SEEDS is how many seeds each twin must pass under --check=strict. CHECKS_TOOL is the command
that runs PROGRAMS for Tools; it is empty if they have been built with AddressSanitizer.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from collections import namedtuple
from pathlib import Path

SOFTHCA, PROGRAMS = sys.argv[1:3]
MANUAL = Path(__file__).parents[2] / "docs/checks.md"
MODELS = {"mlx4", "mlx4-roce", "cxgb3"}
STOCK = os.environ.get("SOFTHCA_PROVIDER") == "stock"
ROCE = os.environ.get("SOFTHCA_HCA", "").endswith("-roce")
IS_DEFAULT = (
    os.environ.get("SOFTHCA_HCA", "mlx4") == "mlx4"
    and os.environ.get("SOFTHCA_BUS", "kick") == "kick"
    and not STOCK
)
# Some of the programs leak on purpose.
ENVIRONMENT = {**os.environ, "LSAN_OPTIONS": "detect_leaks=0"}
SEEDS = int(os.environ.get("CHECKS_SEEDS", "1"))
LOST = 5

Program = namedtuple("Program", "name rule needs")
Result = namedtuple("Result", "status stderr findings")


def list_programs():
    lines = subprocess.check_output([PROGRAMS], text=True).splitlines()
    return [
        Program(name, rule.strip("-"), set(needs))
        for name, rule, *needs in map(str.split, lines)
    ]


def run(options, *command):
    with tempfile.TemporaryDirectory() as directory:
        done = subprocess.run(
            [SOFTHCA, "run", "--private", "--report", "report", *options, "--", *command],
            cwd=directory,
            env=ENVIRONMENT,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,
            check=False,
        )
        lines = Path(directory, "report").read_text(encoding="utf-8").splitlines()
    return Result(done.returncode, done.stderr, [json.loads(line) for line in lines])


def run_program(program, way, *options, tool=()):
    for model in program.needs & MODELS:
        options += ("--hca", model)
    if "cut" in program.needs and way == "wrong":
        options += ("--fault", "link-down")
    if "leaks" in program.needs:
        options += ("--ignore", "leak")
    if "slow" in program.needs:
        options += ("--fault", "delay:time=100ms")
    if "exceeds" in program.needs and way == "wrong":
        options += ("--ignore", "luck")
    if "fails" in program.needs:
        options += ("--ignore", "protection")
    return run(options, *tool, PROGRAMS, program.name, way)


def suits_configuration(program):
    if ROCE and "lids" in program.needs:
        return False
    return (IS_DEFAULT or not program.needs & MODELS) and not (STOCK and "own" in program.needs)


def add_tests(case, programs):
    for each in filter(suits_configuration, programs):
        name = "test_" + each.name.replace("-", "_")
        setattr(case, name, lambda self, program=each: self.check_program(program))


def without_accidents(text):
    """Leaves out what differs from run to run: pids, addresses and ages."""
    text = " ".join(text.split())
    text = re.sub(r"(?<=process )\d+|(?<=\[)\d+(?=\])|[\d.]+(?= s ago)", "N", text)
    return re.sub(r"(?<=key )0x[0-9a-f]+|(?<=QP )0x[0-9a-f]{2}\b|0x[0-9a-f]{9,}", "0xN", text)


def manual_messages():
    """The findings that the manual shows, by program. Indented lines continue the one before."""
    pattern = r"^softhca: [a-z-]+: ([a-z-]+)\[\d+\]: .*(?:\n  \S.*)*"
    return {m[1]: m[0] for m in re.finditer(pattern, MANUAL.read_text(), re.MULTILINE)}


class Rules(unittest.TestCase):
    maxDiff = None

    def expect_nothing(self, result):
        self.assertEqual(result, Result(0, "", []))

    def expect_finding(self, program, result, status):
        level = next(iter(program.needs & {"warning", "note"}), "error")
        level = "warning" if "risk" in program.needs else level
        self.assertEqual(result.status, status if level == "error" else 0, result.stderr)
        self.assertEqual({f["rule"] for f in result.findings}, {program.rule}, result.stderr)
        self.assertEqual(result.findings[0]["level"], level)
        first = "softhca: {rule}: {program}[{pid}]: {message}".format(**result.findings[0])
        self.assertIn(first + "\n", result.stderr)
        return first

    def check_program(self, program):
        self.expect_nothing(run_program(program, "right", "--check"))
        result = run_program(program, "wrong", "--check")
        if not program.rule:
            self.expect_nothing(result)
            return
        first = self.expect_finding(program, result, 3)
        self.assertRegex(first, r"; \S+", "it says what to change")
        if not program.needs & {"check", "risk"}:
            self.expect_finding(program, run_program(program, "wrong"), 0)
        if IS_DEFAULT and "unlisted" not in program.needs:
            shown = manual_messages().get(program.name, "")
            self.assertEqual(without_accidents(shown), without_accidents(first), f"\n{first}")

    def test_memory_that_is_never_shared(self):
        for program in list_programs():
            if program.rule == "stale-registration" or program.name == "crowded-pages":
                with self.subTest(program.name):
                    self.expect_nothing(run_program(program, "right", "--check", "--dma=copy"))
                    result = run_program(program, "wrong", "--check", "--dma=copy")
                    self.assertEqual(result.status, 3 if program.rule else 0, result.stderr)
                    self.assertLessEqual({f["rule"] for f in result.findings}, {program.rule})


class Strict(unittest.TestCase):
    maxDiff = None

    def run_seed(self, program, way, seed):
        return run_program(program, way, "--check=strict", "--seed", str(seed))

    def check_program(self, program):
        for seed in range(1, SEEDS + 1):
            for way in ("right", "wrong") if "sound" in program.needs else ("right",):
                self.assertEqual(self.run_seed(program, way, seed), Result(0, "", []), seed)
        if not program.needs & {"risk", "race"}:
            return
        wanted = LOST if "race" in program.needs else 3
        for seed in range(1, 11):
            result = self.run_seed(program, "wrong", seed)
            if result.status:
                break
        self.assertEqual(result.status, wanted, result.stderr)
        self.assertTrue(result.stderr.endswith(f"--seed {seed} repeats the adapter's choices\n"))
        levels = {finding["level"] for finding in result.findings}
        self.assertEqual("error" in levels, bool(program.rule), result.stderr)

    def test_waiting_for_a_slow_thread_is_no_error(self):
        for program in filter(suits_configuration, list_programs()):
            if program.name in {"slow-handler", "slow-cm-handler", "slow-worker"}:
                result = self.run_seed(program, "wrong", 1)
                self.assertEqual(result.status, 0, result.stderr)
                self.assertEqual([f["level"] for f in result.findings], ["warning"])

    def test_a_seed_repeats_its_run(self):
        if STOCK:
            self.skipTest("a stock provider does not say when it polls")
        program = next(p for p in list_programs() if p.name == "notifies-by-other-qp")
        first, second = ([self.run_seed(program, "wrong", n).status for n in range(8)] for _ in "12")
        self.assertEqual(set(first), {0, LOST})
        # A program that is preempted for long enough has its requests run by a timer.
        self.assertLessEqual(sum(a != b for a, b in zip(first, second)), 1)


class Tools(unittest.TestCase):
    TOOL = os.environ.get("CHECKS_TOOL", "").split()

    def check_program(self, program):
        strict = ("--check=strict", "--seed", "1")
        self.assertEqual(run_program(program, "right", *strict, tool=self.TOOL), (0, "", []))
        result = run_program(program, "wrong", *strict, tool=self.TOOL)
        if "sound" in program.needs:
            self.assertEqual(result, (0, "", []))
            return
        self.assertNotEqual(result.status, 0)
        self.assertRegex(result.stderr, r"(?s)(use-after-poison|uninitialised).* look_at ")
        # Hardware may let this pass, so it must not fail a job that is not strict.
        self.assertEqual(run_program(program, "wrong", "--check", tool=self.TOOL), (0, "", []))


class Loops(unittest.TestCase):
    def check_program(self, program):
        self.assertEqual(run_program(program, "right", "--check"), Result(0, "", []))


add_tests(Rules, (p for p in list_programs() if not p.needs & {"tool", "spins"}))
add_tests(Loops, (p for p in list_programs() if "spins" in p.needs))
add_tests(Tools, (p for p in list_programs() if "tool" in p.needs))
# The twins of other mistakes are right too, but only the long run has time for them.
add_tests(
    Strict,
    (
        p
        for p in list_programs()
        if p.needs & {"risk", "race", "sound"} or (SEEDS > 1 and not p.needs & {"lenient", "spins"})
    ),
)


class Reporting(unittest.TestCase):
    WRONG = (PROGRAMS, "past-the-end", "wrong")

    def test_backtraces_name_the_call_at_fault(self):
        for name, label in [
            ("missing-attribute", "at"),
            ("wrong-lid", "posted at"),
            ("reused-buffer", "posted at"),
            ("forgotten-regions", "made at"),
            ("unacknowledged-event", "waiting at"),
        ]:
            with self.subTest(name):
                result = run(["--check"], PROGRAMS, name, "wrong")
                frames = result.findings[0]["backtrace"]
                self.assertRegex("\n".join(frames), name.replace("-", "_") + r" \(.*\.c:\d+\)")
                self.assertRegex(frames[-1], r"^main \(.*rig\.c:\d+\)")
                self.assertIn(f"\n{label:>12} {frames[0]}\n", result.stderr)

    def test_without_check_there_is_one_line(self):
        result = run([], *self.WRONG)
        self.assertEqual((result.status, result.stderr.count("\n")), (0, 1))
        self.assertEqual(result.findings[0]["backtrace"], [])

    def test_summary(self):
        self.assertRegex(
            run(["--check"], *self.WRONG).stderr,
            r"summary of past-the-end\[\d+\]: 1 error \(protection 1\), 0 warnings, 0 notes\n"
            r"softhca: exit status 3, .*: protection\n$",
        )

    def test_folding_loses_no_count(self):
        result = run(["--check"], PROGRAMS, "failing-loop", "wrong")
        self.assertLess(len(result.findings), 50)
        self.assertEqual(sum(f["count"] for f in result.findings), 1000)
        self.assertRegex(result.stderr, r"9\d\d more like the above were folded\n.*1000 errors")

    def test_every_changed_buffer_is_counted(self):
        findings = run(["--check"], PROGRAMS, "reused-anywhere", "wrong").findings
        # A request runs unchecked if the program is preempted for long enough.
        self.assertGreaterEqual(sum(f["count"] for f in findings), 98)

    def test_quiet_keeps_the_status_and_the_report(self):
        result = run(["--check", "--quiet"], *self.WRONG)
        self.assertEqual((result.status, result.stderr, len(result.findings)), (3, "", 1))

    def test_ignoring_rules(self):
        for options in ["--ignore=leak,protection"], ["--ignore=protection", "--ignore=leak"]:
            self.assertEqual(run(["--check", *options], *self.WRONG), Result(0, "", []))
        self.assertEqual(run(["--check", "--ignore=leak"], *self.WRONG).status, 3)

    def test_the_commands_own_failure_prevails(self):
        self.assertEqual(run(["--check"], "sh", "-c", '"$@"; exit 7', "-", *self.WRONG).status, 7)

    def test_errors_of_descendants_count(self):
        inner = [SOFTHCA, "run", "--private", "--", *self.WRONG]
        result = run(["--check"], "sh", "-c", 'cd /; "$@"; "$@"; true', "-", *inner)
        self.assertEqual((result.status, len(result.findings)), (3, 2))

    def test_errors_of_other_runs_on_the_fabric_do_not(self):
        script = '"$0" run --check -- "$@"; [ $? = 3 ] && "$0" run --check -- "$1" "$2" right'
        self.assertEqual(run([], "sh", "-c", script, SOFTHCA, *self.WRONG).status, 0)

    def test_any_program_name_is_valid_json(self):
        script = r"""exec -a $'a"\\\n\xff\xc3\xa9\xed\xa0\x80' ibv_rc_pingpong -r 100000000"""
        result = run([], "bash", "-c", script)
        self.assertEqual(result.findings[0]["program"], 'a"\\\n\ufffd\xe9' + "\ufffd" * 3)

    def test_a_report_that_cannot_be_written_is_not_silent(self):
        result = run([], "env", "SOFTHCA_REPORT=/dev/full", *self.WRONG)
        self.assertIn("cannot write a finding to /dev/full: No space", result.stderr)


class Manual(unittest.TestCase):
    def test_it_shows_only_messages_that_are_tested(self):
        listed = {p.name for p in list_programs() if p.rule and "unlisted" not in p.needs}
        self.assertEqual(set(manual_messages()), listed)

    def test_it_has_every_rule(self):
        refusal = subprocess.run(
            [SOFTHCA, "env", "--ignore", "?"], capture_output=True, text=True, check=False
        )
        rules = refusal.stderr.strip().split("the rules are ")[1].split(", ")
        table = re.findall(r"^\| \[?`([a-z-]+)`\S* \| (?:err|warn|note)", MANUAL.read_text(), re.M)
        self.assertEqual(sorted(table), sorted(rules))


unittest.main(argv=sys.argv[:1] + sys.argv[3:])
