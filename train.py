"""The same as `misgiving train`."""

import sys

from misgiving.cli import program

if __name__ == "__main__":
    program(["train", *sys.argv[1:]])
