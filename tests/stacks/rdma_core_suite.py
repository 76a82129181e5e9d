# SPDX-License-Identifier: MIT
"""Runs rdma-core's own tests, unchanged, and compares the passes with the list that we keep.

usage: softhca run --private -- python3 rdma_core_suite.py [--update]

Any failure or error fails the run, and so does a listed test that no longer passes.
--update rewrites this model's column of the list instead.
"""
import csv
import gzip
import os
import random
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

SUITE = Path("/usr/share/doc/rdma-core/tests")
LEFT_OUT = ("test_efa", "test_cuda")
MLX5_TESTS = "test_mlx5_"
PASSES = Path(__file__).with_name("pyverbs-passes.tsv")


class Result(unittest.TextTestResult):
    """Also remembers the passes."""

    passed: set[str] = set()

    def startTest(self, test: unittest.TestCase) -> None:
        # Some tests draw attributes at random, and skip on certain draws.
        random.seed(test.id())
        super().startTest(test)

    def addSuccess(self, test: unittest.TestCase) -> None:
        self.passed.add(test.id().removeprefix("tests."))
        super().addSuccess(test)


def unpack(target: Path, model: str) -> None:
    """Debian ships the larger files compressed."""
    if not any(SUITE.glob("test_*")):
        sys.exit(f"{SUITE} has no tests; install python3-pyverbs with its files in /usr/share/doc")
    left_out = LEFT_OUT if model.startswith("mlx5") else (*LEFT_OUT, MLX5_TESTS)
    target.mkdir()
    for source in SUITE.glob("*.py*"):
        if not source.name.startswith(left_out):
            with (gzip.open if source.suffix == ".gz" else open)(source, "rb") as text:
                with open(target / source.name.removesuffix(".gz"), "wb") as copy:
                    shutil.copyfileobj(text, copy)


def run_suite(model: str) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        unpack(Path(directory, "tests"), model)
        sys.path[:1] = [directory, str(Path(directory, "tests"))]
        sys.argv[1:] = []
        import tests

        tests.parser.parse_args()
        suite = unittest.defaultTestLoader.loadTestsFromModule(tests)
        return unittest.TextTestRunner(verbosity=2, resultclass=Result).run(suite).wasSuccessful()


def main() -> int:
    update = sys.argv[1:] == ["--update"]
    if update and os.geteuid() == 0:
        sys.exit("update the list as an ordinary user, since root runs more tests")
    model = os.environ["SOFTHCA_HCA"]
    with open(PASSES, newline="") as file:
        models = {name: set(names.split()) for name, names in csv.reader(file, delimiter="\t")}
    if not run_suite(model):
        return 1
    listed = {name for name in models if model in models[name]}
    own = sum(name.startswith(MLX5_TESTS) for name in Result.passed)
    print(f"{len(Result.passed)} tests pass on {model}, {own} of them mlx5's; the list has {len(listed)}")
    if update:
        for name in listed | Result.passed:
            models[name] = models.get(name, set()) - {model}
            if name in Result.passed:
                models[name].add(model)
        PASSES.write_text(
            "".join(f"{name}\t{' '.join(sorted(models[name]))}\n" for name in sorted(models) if models[name])
        )
        return 0
    for name in sorted(listed - Result.passed):
        print(f"no longer passes: {name}")
    return 0 if listed and listed <= Result.passed else 1


if __name__ == "__main__":
    sys.exit(main())
