"""Checkpoints in an S3-compatible server (SeaweedFS) on loopback."""

import json
import subprocess

import fsspec
import pytest

from stream_ecos.service.check import check
from stream_ecos.service.checkpoints.history import Fenced
from stream_ecos.service.checkpoints.store import Damaged, Folder, StateError
from tests.conftest import require
from tests.rig import free_port, listening, wait_for
from tests.service.audit import fingerprints, learned
from tests.service.samples import Bench, labelled, settings_for, with_late_labels

RECORDS = with_late_labels(labelled(300), 30)
KEYS = [record["id"][-1].encode() for record in RECORDS]


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    require("weed")
    folder = tmp_path_factory.mktemp("weed")
    user = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += [
        "-master.volumeSizeLimitMB=16",
        "-volume.max=30",
        "-s3",
        "-s3.config=s3.json",
        "-s3.port.iceberg=0",
    ]
    for name, port in ports.items():
        command += [f"-{name}.port={port}", f"-{name}.port.grpc={port + 1}"]
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3']}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    with (
        pytest.MonkeyPatch.context() as patch,
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            for name, value in environment.items():
                patch.setenv(name, value)
            wait_for(lambda: listening(ports["s3"]), "SeaweedFS")
            fsspec.filesystem("s3").mkdir("bucket")
            yield "s3://bucket"
        finally:
            server.kill()


def test_the_daemon_resumes_from_object_storage(bucket, kafka, run_to_end, tmp_path):
    topic = kafka.create_topic(2)
    for part in (slice(0, 300), slice(300, None)):
        kafka.produce(topic, RECORDS[part], KEYS[part])
        state = run_to_end(topic, model__per="key", checkpoint__state=f"{bucket}/resumes")
    assert fingerprints(state) == fingerprints(
        run_to_end(topic, model__per="key", kafka__group=f"{topic}-local")
    )
    assert learned(state) == 300


def test_old_generations_are_cleaned_up_and_a_former_owner_is_fenced(bucket):
    state, settings = f"{bucket}/fenced", {"checkpoint__keep": 2, "checkpoint__keep_hourly": 0}
    former = Bench(state, **settings).feed(labelled(10)).checkpoint()
    owner = Bench(state, **settings)
    for _ in range(4):
        owner.feed(labelled(10)).checkpoint()
    assert len(Folder(f"{state}/all").sizes()) == 5
    with pytest.raises(Fenced):
        former.feed(labelled(1)).checkpoint()
    assert learned(state) == 50


def test_a_missing_bucket_is_named_and_not_taken_for_damage(bucket):
    with pytest.raises(StateError, match="s3://Not_A_Bucket") as caught:
        Bench("s3://Not_A_Bucket/state")
    assert not isinstance(caught.value, Damaged)


def test_check_finds_a_missing_bucket_and_leaves_nothing_in_one_that_exists(kafka, bucket):
    given = {"kafka__brokers": kafka.address, "kafka__topic": kafka.create_topic()}
    assert all(finding.ok for finding in check(settings_for(**given, checkpoint__state=f"{bucket}/checked")))
    assert not Folder(f"{bucket}/checked").sizes()
    findings = check(settings_for(**given, checkpoint__state="s3://Not_A_Bucket/state"))
    assert any("s3://Not_A_Bucket" in finding.text for finding in findings if not finding.ok)
