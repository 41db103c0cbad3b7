import json

import pytest

from docs import update_settings
from stream_ecos.service.settings import SettingsError, load_settings

NEEDED = {"kafka": {"brokers": "127.0.0.1:1", "topic": "t", "group": None}}


def test_flags_win_over_the_environment_which_wins_over_the_file(tmp_path, monkeypatch):
    config = tmp_path / "settings.toml"
    config.write_text(
        '\ufeff[kafka]\ntopic = "file"\ngroup = "file"\n[checkpoint]\nkeep = 7\nevery_seconds = 1\n'
    )
    monkeypatch.setenv("STREAM_ECOS_KAFKA__TOPIC", "environment")
    monkeypatch.setenv("STREAM_ECOS_CHECKPOINT__KEEP", "8")
    monkeypatch.setenv("STREAM_ECOS_PORT", "tcp://set-by-kubernetes")
    settings = load_settings(config, NEEDED)
    assert (settings.kafka.topic, settings.kafka.group_id) == ("t", "file")
    assert (settings.checkpoint.keep, settings.checkpoint.every_seconds) == (8, 1)


def test_lists_and_parameters_are_read_from_text(monkeypatch):
    monkeypatch.setenv("STREAM_ECOS_MODEL__PARAMETERS__MAX_NODES", "64")
    settings = load_settings(None, NEEDED, ['records.ignore=["a", "b"]', "optimiser.enabled=false"])
    assert settings.model.parameters == {"max_nodes": 64}
    assert settings.records.ignore == ("a", "b")
    assert not settings.optimiser.enabled


def test_a_table_is_gathered_from_all_sources_and_its_keys_may_have_dots(tmp_path, monkeypatch):
    config = tmp_path / "settings.toml"
    config.write_text('[records.kinds]\norder.store = "category"\n"order.note" = "text"\nat = "number"\n')
    monkeypatch.setenv("STREAM_ECOS_RECORDS__KINDS", '{"ZIP": "category"}')
    kinds = load_settings(config, NEEDED, ["records.kinds.at=time"]).records.kinds
    assert kinds == {"order.store": "category", "order.note": "text", "at": "time", "ZIP": "category"}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("checkpoint.every_second=1", "did you mean 'checkpoint.every_seconds'"),
        ("optimizer.enabled=false", "did you mean 'optimiser.enabled'"),
        ("per=key", "did you mean 'model.per'"),
        ("model.per=speaker", "'topic' or 'key'"),
        ("records.ignore=a,b", "expected JSON"),
        ("kafka.labels_topic=t", "a name of its own"),
        ("kafka.password=hunter2", "security_protocol"),
        ("checkpoint.state=sftp://me:hunter2@127.0.0.1/state", "password in the URL"),
        ("model.base=cached::sftp://me:hunter2@127.0.0.1/base", "password in the URL"),
        ("registry.url=https://me:hunter2@127.0.0.1", "password in the URL"),
        ("registry.url=127.0.0.1:8081", "expected a URL"),
        ("answers.threshold=0.2", "needs answers.positive"),
        ("answers.coverage=0.9", "^answers.coverage cannot be used with model.learner 'secos'"),
        ("records.kinds.store=word", "records.kinds.store: .*'category'"),
        ("nonsense", "section.key=value"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_quoted(assignment, message):
    with pytest.raises(SettingsError, match=message) as caught:
        load_settings(None, NEEDED, [assignment])
    assert "hunter2" not in str(caught.value)


def test_a_missing_setting_names_its_flag():
    with pytest.raises(SettingsError, match="--topic"):
        load_settings(None, {"kafka": {"brokers": "127.0.0.1:1"}})


def test_a_secret_comes_from_a_file_and_is_never_shown(tmp_path):
    (tmp_path / "secret").write_text("hunter2\n")
    login = [
        "kafka.security_protocol=SASL_SSL",
        "kafka.username=me",
        f"kafka.password_file={tmp_path}/secret",
    ]
    settings = load_settings(None, NEEDED, login)
    assert settings.kafka.password.get_secret_value() == "hunter2"
    assert "hunter2" not in json.dumps(settings.shown()) + repr(settings)


def test_the_manual_describes_every_setting_as_it_is():
    page = update_settings.PAGE.read_text("utf-8")
    assert page == update_settings.updated(page), "run: python docs/update_settings.py"
