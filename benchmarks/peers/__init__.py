"""CapyMOA and Vowpal Wabbit, run in a virtual environment of their own."""

from benchmarks.peers.external import NAMES, run_external

__all__ = ["NAMES", "run_external"]
