"""A command skips Python's teardown, and must lose nothing by that."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import atexit, sys, threading
from misgiving.utils.interpreter import without_teardown

with without_teardown():
    left_open = open("notes.txt", "w")
    threading.Timer(0.1, left_open.write, ["thread "]).start()
    atexit.register(left_open.write, "handler")
    print("answer")
    {}
"""


@pytest.mark.parametrize(("last_line", "status"), [("pass", 0), ("sys.exit(3)", 3), ("1 / 0", 1)])
def test_the_status_and_all_output_survive(last_line, status):
    done = subprocess.run([sys.executable, "-c", PROGRAM.format(last_line)], capture_output=True, text=True)
    assert (done.returncode, done.stdout, Path("notes.txt").read_text()) == (status, "answer\n", "thread handler")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_that_cannot_be_written_is_a_failure():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([sys.executable, "-c", PROGRAM.format("pass")], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode and b"No space left" in done.stderr
