"""The daemon on old, partial, moving and locked-down brokers, and on confined hosts.

It needs Linux, Java, Maven and openssl, and for `read_only`, the right to make a mount namespace. It uses no data.
"""

import argparse

from benchmarks.hosts import clusters, confined, rights

PARTS = [
    clusters.versions,
    clusters.partial,
    clusters.moved,
    rights.acls,
    confined.read_only,
    confined.signals,
]
by_name = {part.__name__: part for part in PARTS}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(by_name)}; by default all")
for name in parser.parse_args().parts or by_name:
    by_name[name]()
