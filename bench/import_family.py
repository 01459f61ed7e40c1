"""Writes the network file of one of twins/families.py: import_family.py FAMILY FILE."""

import sys

from twins.families import build, side_of

import millrace

if __name__ == "__main__":
    family, file = sys.argv[1:]
    millrace.export(build(family), file, side_of(family), source=family)
