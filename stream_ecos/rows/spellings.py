"""How people write that there is no value, and dates other than ISO 8601's."""

import re

NO_LABEL_WORDS = ("na", "n/a", "#n/a", "nan", "null", "?", "\\n")
"""In any case. Among numbers and times these are missing, while among categories they are categories."""

MISSING_WORDS = (
    *NO_LABEL_WORDS,
    "none",
    "-",
    ".",
    "nat",
    "<na>",
    "-nan",
    "inf",
    "+inf",
    "-inf",
    "infinity",
    "-infinity",
)

LOCAL_DATE = re.compile(
    r"(\d{4}[./]\d\d?[./]\d\d?|\d\d?([-./])\d\d?\2\d\d(\d\d)?|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d(\d\d)?"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})( \d\d?:.*)?"
)
