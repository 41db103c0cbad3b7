"""A second configuration beside the live one, and dead letters that are sent again, on Apache Kafka."""

import pytest

from stream_ecos.service.operations.resending import resend
from stream_ecos.service.settings import StateConflict
from tests.service.audit import learned
from tests.service.samples import labelled, settings_for


@pytest.mark.parametrize("records", [20, 0])
def test_a_second_configuration_cannot_answer_in_the_live_topic_by_accident(
    kafka, run_to_end, tmp_path, records
):
    topic, evidence = kafka.create_topic(), "sends its answers to"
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


def test_the_same_model_may_start_again_but_not_among_answers_of_unknown_origin(kafka, run_to_end, tmp_path):
    topic, again = kafka.create_topic(), {"checkpoint__state": str(tmp_path / "again")}
    kafka.produce(topic, labelled(20))
    run_to_end(topic)
    foreign = kafka.create_topic()
    kafka.produce(foreign, [{"prediction": "a"}])
    with pytest.raises(StateConflict, match="already holds answers"):
        run_to_end(topic, kafka__group=f"{topic}-again", kafka__predictions_topic=foreign, **again)
    assert learned(run_to_end(topic, kafka__group=f"{topic}-again", **again)) == 20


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
