"""How people write that there is no value."""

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
