import json
import logging

from stream_ecos.service.logs import Lines, RateLimit


def warning(created=0, message="again", **fields):
    return logging.makeLogRecord({"levelno": logging.WARNING, "msg": message, "created": created, **fields})


def test_a_repeated_warning_is_thinned_and_the_gap_is_counted():
    limit = RateLimit(burst=2)
    assert [limit.filter(warning(second)) for second in range(5)] == [True, True, False, False, False]
    assert limit.filter(warning(5, reason="another"))
    assert limit.filter(later := warning(61))
    assert later.suppressed == 3


def test_text_from_a_record_cannot_start_a_line_of_its_own():
    record = warning(message="a\nb\x1b[2J", key="c\nd")
    assert Lines(as_json=False).format(record).isprintable()
    assert json.loads(Lines(as_json=True).format(record))["key"] == "c\nd"
