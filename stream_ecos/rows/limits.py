"""How large a row may be. One past any of the first four is refused."""

MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_TEXT_BYTES = 1_000_000
MAX_NAME = 1024
MAX_COLUMNS = 20_000

EXACT_INTEGERS = 2**53
"""From here on a float loses digits, so an integer is read as its text, which a category can tell apart."""
