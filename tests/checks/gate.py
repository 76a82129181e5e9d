# SPDX-License-Identifier: MIT
"""usage: gate.py SOFTHCA PROGRAMS NAMES MOVER [Suppressions | Traffic | Manual | CLASS.TEST]...

What a job needs to gate on softhca: --suppressions and --require-traffic.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOFTHCA, PROGRAMS, NAMES, MOVER = map(os.path.abspath, sys.argv[1:5])
FROZEN = Path(__file__).resolve().with_name("frozen.supp")
IN_USE = (PROGRAMS, "cq-before-qp", "wrong")
ENTRY = "in-use function cq_before_qp"


class Case(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def expect(self, status, *arguments, **variables):
        """Returns what `softhca run` printed."""
        done = subprocess.run(
            [SOFTHCA, "run", "--private", *arguments],
            cwd=self.directory,
            env={**os.environ, "LSAN_OPTIONS": "detect_leaks=0", **variables},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr


class Suppressions(Case):
    def suppress(self, status, text, *command):
        (self.directory / "s").write_bytes(text if isinstance(text, bytes) else text.encode())
        return self.expect(status, "--check", "--suppressions", "s", "--", *command)

    def entries(self, *command):
        printed = self.expect(3, "--check", "--report", "report", "--", *command)
        lines = (self.directory / "report").read_text().splitlines()
        entries = [json.loads(line)["suppression"] for line in lines]
        self.assertEqual(re.findall(r"^to suppress: (.*)", printed, re.MULTILINE), entries)
        return entries

    def test_the_printed_entry_silences_its_finding(self):
        self.assertEqual(self.entries(*IN_USE), [ENTRY])
        self.assertRegex(
            self.suppress(0, ENTRY, *IN_USE),
            r"^softhca: summary of cq-before-qp\[\d+\]: 0 errors, 0 warnings, 0 notes, "
            r"1 suppressed \(in-use 1\)\n$",
        )

    def test_a_stripped_program_is_named_whatever_its_name(self):
        command = ("bash", "-c", r"exec -a $' #a  [b]\\\n\xff ' ibv_rc_pingpong -r 100000000")
        self.expect(1, "--check", "--report", "report", "--", *command)
        entry = json.loads((self.directory / "report").read_text().splitlines()[0])["suppression"]
        self.assertEqual(entry, r"limit program ?#a ?[b]\**?")
        self.assertNotIn("softhca: limit", self.suppress(1, entry, *command))

    def test_cplusplus_names(self):
        entries = self.entries(NAMES)
        self.assertEqual(
            entries,
            [
                "bad-command function store::Table<int, char>::operator[]",
                "bad-command function store::probe",
            ],
        )
        printed = self.suppress(3, entries[1], NAMES)
        self.assertRegex(printed, r"by store::Table<int, char>::operator\[\]\(int\) const.* \(")
        self.assertIn("1 error (bad-command 1), 0 warnings, 0 notes, 1 suppressed", printed)

    def test_an_entry_silences_nothing_else(self):
        others = """limit function cq_before_qp
            in-use function cq_before
            in-use function CQ_BEFORE_QP
            in-use library libibverb
            in-use library cq_before_qp
            in-use program cq-before
            in-use program [c]q-before-qp
            # in-use function main"""
        self.assertNotIn("suppressed", self.suppress(3, others, *IN_USE))

    def test_each_scope(self):
        for entry in "function main", "library libibverbs.so.1", "library /*/libibverbs*":
            self.suppress(0, "in-use " + entry, *IN_USE)

    def test_the_first_releases_file(self):
        frozen = ("--check", "--suppressions", FROZEN, "--")
        for name in "cq-before-qp", "past-the-end", "missing-attribute", "deep-queue":
            self.assertIn(" 1 suppressed", self.expect(0, *frozen, PROGRAMS, name, "wrong"))
        self.assertIn(" 2 suppressed", self.expect(0, *frozen, NAMES))

    def test_a_tight_loop_is_silenced_throughout(self):
        entry = "buffer-in-flight function post_request"
        self.assertIn(": 0 errors", self.suppress(0, entry, PROGRAMS, "reused-anywhere", "wrong"))

    def test_text_as_people_save_it(self):
        for text in [
            f"\ufeff{ENTRY}\r\n",
            f"# caf\xe9\r\r{ENTRY}\r".encode("latin-1"),
            "\n \t\n\t in-use \t function   cq_before_qp \t#why",
            "\xa0in-use\xa0function \xa0cq_before_qp\xa0\n",
        ]:
            self.suppress(0, text, *IN_USE)

    def test_a_bad_line_is_refused_with_its_number(self):
        for line, reason in [
            ("in-used function f", '"in-used" is not a rule'),
            ("in-use", "the rule stands alone"),
            ("in-use fun:f", '"fun:f" cannot follow the rule'),
            ("in-use function # f", "the function has no name"),
            ("in-use function " + "f" * 5000, "the line has over 4096 bytes"),
        ]:
            text = f"# a comment\r\n\r\n{line}\r\n"
            self.assertIn(f"/s:3: {reason}", self.suppress(2, text, "true"))
        self.assertIn("/s:1: this is not plain text", self.suppress(2, ENTRY.encode("utf-16"), ":"))

    def test_a_file_that_cannot_be_read(self):
        os.mkfifo(self.directory / "pipe")
        for name, reason in ("none", "No such file"), (".", "Is a dir"), ("pipe", "a pipe will"):
            self.assertIn(f"/{name}: {reason}", self.expect(2, "--suppressions", name, "true"))
        printed = self.expect(1, "env", "SOFTHCA_SUPPRESSIONS=none", *IN_USE)
        self.assertRegex(printed, "softhca: setup: .*/none: No such file")

    def test_odd_paths_reach_a_program_that_changes_directory(self):
        odd = "a b:c\\:'$d\n*"
        (self.directory / odd).write_text(ENTRY)
        (self.directory / "second").write_text("limit program deep-queue")
        script = 'cd /; "$0" run -- "$1" cq-before-qp wrong && "$1" deep-queue wrong'
        command = ("--check", "sh", "-c", script, SOFTHCA, PROGRAMS)
        self.expect(0, "--suppressions", odd, "--suppressions=second", *command)
        self.expect(0, *command, SOFTHCA_SUPPRESSIONS="second::a b\\:c\\\\\\:'$d\n*")
        self.expect(3, "--suppressions", odd, *command, SOFTHCA_SUPPRESSIONS="second")

    def test_without_check(self):
        (self.directory / "s").write_text(ENTRY)
        self.assertEqual(self.expect(0, "--suppressions=s", *IN_USE), "")
        printed = self.expect(0, "--suppressions=s", PROGRAMS, "deep-queue", "wrong")
        self.assertRegex(printed, r"^softhca: limit: .*\n$")

    def test_the_default_file(self):
        (self.directory / "qperf").symlink_to(PROGRAMS)
        command = ("--check", "./qperf", "cq-before-qp", "wrong")
        self.assertIn(" 1 suppressed", self.expect(0, *command, CHECKS_KEEP_NAME="1"))
        self.expect(3, "--no-default-suppressions", *command, CHECKS_KEEP_NAME="1")


class Traffic(Case):
    def script(self, status, requirement, script):
        """The script has softhca in $0 and the mover in $1."""
        return self.expect(status, requirement, "sh", "-c", script, SOFTHCA, MOVER)

    def test_a_run_that_tests_nothing(self):
        self.assertIn(
            "exit status 4, as the command sent 0 bytes through mlx4 and --require-traffic asks for 1;",
            self.expect(4, "--require-traffic", "ibv_devinfo"),
        )
        self.expect(4, "true", SOFTHCA_REQUIRE_TRAFFIC="1")
        self.expect(0, "true", SOFTHCA_REQUIRE_TRAFFIC="0")

    def test_each_byte_counts_once(self):
        for verb in "write", "read":
            self.expect(0, "--require-traffic=1K", MOVER, verb, "1024")
            self.assertIn(" 1023 bytes", self.expect(4, "--require-traffic=1K", MOVER, verb, "1023"))

    def test_other_failures_prevail(self):
        self.expect(7, "--require-traffic", "sh", "-c", "exit 7")
        self.expect(3, "--require-traffic", "--check", *IN_USE)

    def test_descendants_count_however_they_run_and_end(self):
        script = """"$1" write 1; "$1" write 10 killed; SOFTHCA_HOST=2 "$1" write 100
            "$0" run --host 3 -- "$1" write 1000; "$0" run --private -- "$1" read 10000 killed
            "$0" run --require-traffic -- "$1" write 20000 && "$0" run -- true"""
        self.assertIn(" sent 31111 bytes", self.script(4, "--require-traffic=1M", script))

    def test_other_runs_on_the_fabric_do_not(self):
        script = """"$1" write 1; mkfifo started done
            "$0" run --require-traffic=1M -- sh -c '"$0" write 10; : >started; cat done' "$1" &
            cat started; "$1" write 100; : >done; wait $!"""
        self.assertIn(" sent 10 bytes", self.script(4, "--", script))

    def test_a_bad_size(self):
        for size in "", "-1", "1T", "many":
            self.assertIn("K, M or G", self.expect(2, "--require-traffic=" + size, "true"))


class Manual(Case):
    def test_the_gate_of_ci_md(self):
        page = (FROZEN.parents[2] / "docs/ci.md").read_text()
        gate = re.search(r"^softhca run --private (.*) make test$", page, re.MULTILINE)[1].split()
        known = re.search(r"^# rdma\.supp\n[^`]*", page, re.MULTILINE)[0]
        tests = ("sh", "-c", '"$0" write 64 && "$@"', MOVER, *IN_USE)
        (self.directory / "rdma.supp").write_text(known)
        self.expect(3, *gate, *tests)
        (self.directory / "rdma.supp").write_text(known.replace("close_session", "cq_before_qp"))
        self.expect(0, *gate, *tests)
        self.expect(4, *gate, *IN_USE)


unittest.main(argv=sys.argv[:1] + sys.argv[5:])
