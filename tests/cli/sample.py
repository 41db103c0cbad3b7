"""The table that the command-line tests and the manual's examples use."""

import random


def sample_rows():
    """600 rows. The label follows a + b and the colour; c is noise."""
    draw = random.Random(0)
    for _ in range(600):
        a, b, c = (round(draw.random(), 3) for _ in range(3))
        colour = draw.choice(["red", "blue"])
        label = "high" if a + b > (0.8 if colour == "red" else 1.2) else "low"
        yield {"a": a, "b": b, "c": c, "colour": colour}, label


def write_sample(path):
    lines = (",".join(map(str, [*row.values(), label])) for row, label in sample_rows())
    path.write_text("\n".join(["a,b,c,colour,label", *lines, ""]))
