"""The same as `misgiving train`."""

import sys

from misgiving.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
