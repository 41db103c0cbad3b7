"""A second configuration beside the live one, and dead letters that are sent again, on Apache Kafka."""

import pytest

from stream_ecos.service.operations.resending import resend
from stream_ecos.service.settings import StateConflict
from tests.service.audit import learned
from tests.service.samples import labelled, settings_for


@pytest.mark.parametrize(
    ("records", "evidence"), [(20, "already holds answers"), (0, "sends its answers to")]
)
def test_a_second_configuration_cannot_answer_in_the_live_topic_by_accident(
    kafka, run_to_end, tmp_path, records, evidence
):
    topic = kafka.create_topic()
    kafka.produce(topic, labelled(records))
    run_to_end(topic)
    second = {"kafka__group": f"{topic}-b", "checkpoint__state": str(tmp_path / "b"), "model__name": "b"}
    with pytest.raises(StateConflict, match=rf"{evidence}.*kafka\.predictions_topic.*--accept shared-output"):
        run_to_end(topic, **second)
    if records:
        run_to_end(topic, **second, kafka__predictions_topic=f"{topic}.b")
        with pytest.raises(StateConflict, match=evidence):
            run_to_end(topic, **second)
        assert [answer["model"] for answer in kafka.read(f"{topic}.predictions")] == [
            f"stream-ecos.{topic}"
        ] * 20
        assert [answer["model"] for answer in kafka.read(f"{topic}.b")] == ["b"] * 20
    else:
        run_to_end(topic, ["shared-output"], **second)
        run_to_end(topic, **second)


def test_records_that_a_wrong_setting_dead_lettered_are_sent_again_once(kafka, run_to_end):
    topic, records = kafka.create_topic(2), labelled(60)
    kafka.produce(topic, [*records, b"junk"])
    state = run_to_end(topic, records__max_classes=2)
    missed = 60 - learned(state)
    settings = settings_for(kafka__brokers=kafka.address, kafka__topic=topic, checkpoint__state=state)
    junk = "malformed: 1 can be sent with --reason malformed"
    assert resend(settings, []) == [
        junk,
        f"too_many_classes: {missed} can be sent with --reason too_many_classes",
    ]
    assert resend(settings, ["too_many_classes"]) == [junk, f"too_many_classes: {missed} sent again"]
    assert resend(settings, ["too_many_classes"]) == [junk]
    assert missed > 0 and learned(run_to_end(topic)) == 60
