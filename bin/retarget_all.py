#!/usr/bin/env python3
"""Retargets clips onto bodies. This is `mpxjax retarget`; pass --help for its flags."""

import sys

from mpxjax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["retarget", *sys.argv[1:]]))
