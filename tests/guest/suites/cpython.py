"""Runs the test methods of one module of CPython's test suite, and says how each went.

A line `@ NAME` comes before a method runs, and `@= pass`, `@= fail` or `@= skip` after it.
"""

import argparse
import importlib
import os
import sys
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import PurePath
from time import sleep

from test import support


def say(line: str) -> None:
    os.write(1, f"\n{line}\n".encode(errors="replace"))


def name_of(test: unittest.TestCase) -> str:
    return "/".join(test.id().split(".")[-2:])


def methods(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from methods(test) if isinstance(test, unittest.TestSuite) else [test]


class Reporter(unittest.TestResult):
    def startTest(self, test: unittest.TestCase) -> None:
        self.report_problems()
        self.skipped.clear()
        self.passed = False
        say(f"@ {name_of(test)}")
        # The name must reach the host, even if the method stops the kernel.
        sleep(0.05)

    def addSuccess(self, test: unittest.TestCase) -> None:
        self.passed = True

    def stopTest(self, test: unittest.TestCase) -> None:
        verdict = "fail" if self.report_problems() else "pass" if self.passed else "skip"
        for _, reason in self.skipped:
            say(reason)
        say(f"@= {verdict}")

    def report_problems(self) -> bool:
        """Prints and forgets the failures so far. Between methods, they are those of a class's set-up."""
        problems = self.errors + self.failures
        for _, traceback in problems:
            say(traceback)
        self.errors.clear()
        self.failures.clear()
        return bool(problems)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("module")
    parser.add_argument("--only", action="append", default=[], metavar="CLASS[/METHOD]")
    parser.add_argument("--without", action="append", default=[], metavar="CLASS[/METHOD]")
    parser.add_argument("--after", metavar="CLASS/METHOD")
    options = parser.parse_args()
    del sys.argv[1:]

    # No network, and none of the tests that take long or need much.
    support.use_resources = []
    support.verbose = 0
    os.chdir(tempfile.mkdtemp())
    module = importlib.import_module(f"test.{options.module}")
    tests = {name_of(test): test for test in methods(unittest.defaultTestLoader.loadTestsFromModule(module))}
    names = list(tests)
    if options.after:
        del names[: names.index(options.after) + 1]

    def is_in(name: str, groups: list[str]) -> bool:
        return any(PurePath(name).is_relative_to(group) for group in groups)

    names = [name for name in names if is_in(name, options.only or ["."]) and not is_in(name, options.without)]
    # A method's objects must go when it ends, as they do in a suite that alone holds it.
    suite = unittest.TestSuite(tests.pop(name) for name in names)
    reporter = Reporter()
    suite.run(reporter)
    sys.exit(reporter.report_problems())


if __name__ == "__main__":
    main()
