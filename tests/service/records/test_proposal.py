import random
import tomllib

import pytest
import tomli_w

from stream_ecos.errors import InputError
from stream_ecos.service.records.proposal.proposal import propose
from stream_ecos.service.settings import load_settings
from stream_ecos.service.settings.loading import written_form
from tests.service.records.wrappers import WRAPPERS, debezium, telegraf_batch
from tests.service.samples import Bench, labelled, settings_for, source


def orders(count=300, **more):
    """`more` gives further fields, as functions of the row's number and the row."""
    rng, rows = random.Random(0), []
    for i in range(count):
        row = {"amount": round(rng.uniform(0, 500), 2), "shop": rng.choice(["web", "till"])}
        row["verdict"] = "bad" if row["amount"] > 300 and row["shop"] == "web" else "good"
        rows.append(row | {name: make(i, row) for name, make in more.items()})
    return rows


def proposal_for(values, label="verdict", **given):
    given |= {"records__label_field": label} if label else {}
    return propose([source(value, i) for i, value in enumerate(values)], settings_for(**given))


@pytest.mark.parametrize("wrap", [*WRAPPERS, telegraf_batch, dict], ids=lambda wrap: wrap.__name__)
def test_the_proposed_settings_learn_the_topic(wrap, tmp_path):
    values = list(map(wrap, orders()))
    proposal = proposal_for(values)
    written = tomllib.loads(tomli_w.dumps(written_form(proposal.settings)[0]))
    assert load_settings(flags=written) == proposal.settings
    settings = {f"records__{name}": value for name, value in written["records"].items()}
    assert Bench(tmp_path, **settings).feed(values).outcomes == {"learned": len(values)}
    kinds = {field.name.rpartition(".")[2]: field.kind for field in proposal.fields}
    assert (kinds, proposal.warnings) == ({"amount": "number", "shop": "category"}, [])
    assert proposal.settings.answers.positive == "bad"


def test_our_own_records_stay_nested_unless_features_hides_other_fields():
    assert proposal_for(labelled(50), None).settings.records.layout == "nested"
    hidden = orders(features=lambda i, _: {"gift": i % 2})
    assert {field.name for field in proposal_for(hidden).fields} == {"amount", "shop", "features.gift"}


def test_times_codes_and_gaps_are_found():
    proposal = proposal_for(
        orders(
            order_id=lambda i, _: 7000 + i,
            store_id=lambda i, _: i % 7,
            paid_at=lambda i, _: 1_790_000_000_000 + 1000 * i,
            day=lambda i, _: f"2026-01-{1 + i % 28:02}",
            tip=lambda i, _: None if i % 4 == 0 else i % 3,
        )
    )
    fields = {field.name: field for field in proposal.fields}
    assert proposal.settings.records.id_field == "order_id"
    assert [fields[name].kind for name in ("store_id", "paid_at", "day")] == ["category", "time", "time"]
    assert (fields["tip"].gaps, sorted(fields["tip"].examples), proposal.warnings) == (0.25, [0, 1, 2], [])


@pytest.mark.parametrize(
    ("make", "warning"),
    [
        (lambda i, _: f"tok{i * 7919:x}", "looks like an id"),
        (lambda i, _: 100 + i, "looks like an id"),
        (lambda _, row: "refunded" if row["verdict"] == "bad" else "paid", "gives the label away"),
        (lambda _, row: row["amount"] if row["verdict"] == "bad" else None, "gives the label away"),
        (lambda i, row: (row["verdict"] == "bad") + i / 1000, "gives the label away"),
    ],
)
def test_an_id_and_a_field_that_gives_the_label_away_are_warned_of(make, warning):
    (found,) = proposal_for(orders(odd=make)).warnings
    assert found.startswith(f"'odd' {warning}")


def test_a_label_that_is_an_amount_gets_a_regressor():
    proposal = proposal_for(orders(tax=lambda _, row: row["amount"] * 0.15), "amount")
    assert (proposal.settings.model.learner, proposal.settings.answers.positive) == ("secos-regressor", None)
    assert [warning.split()[:2] for warning in proposal.warnings] == [["'tax'", "gives"]]


def test_labels_that_come_in_updates_are_late_labels():
    rows = orders(id=lambda i, _: i)
    events = [debezium(row | {"verdict": None}) for row in rows] + [debezium(row, "u") for row in rows]
    assert proposal_for(events, "after.verdict").settings.records.late_label_when == {"op": "u"}


def test_what_stands_in_the_way_is_named():
    with pytest.raises(InputError, match="did you mean 'verdict'"):
        proposal_for(orders(), "verdikt")
    with pytest.raises(InputError, match=r"set registry\.url"):
        proposal_for([b"\0\0\0\0\1avro"])
    assert "--label" in proposal_for(orders(), None).warnings[0]
    assert "1 of the records would be dead letters" in proposal_for([*orders(), b"?"]).warnings[0]


def test_a_secret_is_not_written():
    settings = settings_for(
        registry__url="http://127.0.0.1:1", registry__username="me", registry__password="hunter2"
    )
    tree, secrets = written_form(settings)
    assert ("hunter2" in str(tree), secrets) == (False, ["registry.password"])
