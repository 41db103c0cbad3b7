import pytest
from pydantic import TypeAdapter

from stream_ecos.service.settings.label import Label, with_type


@pytest.mark.parametrize(
    ("text", "label_type", "expected"),
    [
        ("false", None, False),
        ("0", None, 0),
        ("fraud", None, "fraud"),
        ('"0"', None, "0"),
        ("NaN", None, "NaN"),
        ("null", None, "null"),
        ("false", "text", "false"),
        ("1.50", "text", "1.50"),
        ("007", "text", "007"),
        ("1.50", "number", 1.5),
        ("false", "number", 0),
        ("True", "boolean", True),
        ("1", "boolean", True),
        ("fraud", "boolean", "fraud"),
        ("nan", "number", "nan"),
    ],
)
def test_a_label_given_as_text_takes_the_type_of_the_topics_labels(text, label_type, expected):
    label = with_type(TypeAdapter(Label).validate_python(text), label_type)
    assert (label, type(label)) == (expected, type(expected))
