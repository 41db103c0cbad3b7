"""Records past a limit are refused within a cap on memory, and no record makes the codec raise."""

import json
import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from stream_ecos.service.records.decoder import Decoder
from stream_ecos.service.stages import Counted, Rejected
from tests.service.samples import settings_for, source
from tests.service.shards.test_fuzz import fuzz, scalars

CAPPED = r"""
import json, resource
from stream_ecos.service.records.decoder import Decoder
from stream_ecos.service.settings import load_settings
from stream_ecos.service.stages import Message

MANY = 5_000_000
values = {
    "json": [
        b"[" + b"{}," * MANY + b"{}]",
        b'{"features": [' + b"[]," * MANY + b"[]]}",
        b'{"features": [' + b"0," * MANY + b"0]}",
        b'{"features": ' + b'{"a":' * 900_000 + b"0" + b"}" * 900_001,
        b'{"features": [' + b"9" * MANY + b"]}",
        b" " * 17_000_000,
    ],
    "msgpack": [
        b"\xdd" + (3 * MANY).to_bytes(4) + b"\x80" * 3 * MANY,
        b"\x91" * 900_000 + b"\x00",
        b"\xdd\xff\xff\xff\xff",
        b"\xdf\xff\xff\xff\xff",
    ],
}
kafka = {"brokers": "127.0.0.1:1", "topic": "t"}
decoders = {name: Decoder(load_settings(flags={"kafka": kafka, "records": {"format": name}})) for name in values}
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 200 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name, decoder in decoders.items():
    print(json.dumps([each.reason for each in decoder.decode([Message("t", 0, 0, 0, None, v) for v in values[name]])]))
"""


def test_huge_and_deep_records_are_refused_within_200_megabytes():
    done = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True, timeout=120)
    assert list(map(json.loads, done.stdout.splitlines())) == [
        ["too_large", "too_large", "too_many_features", "malformed", "malformed", "too_large"],
        ["too_large", "malformed", "malformed", "malformed"],
    ], done.stderr


NAMES = "after before op payload schema fields field name parameters scale items data specversion metrics timestamp"
NAMES += " features label labels id ids weight weights width tags tags.label value"
words = st.sampled_from([*NAMES.split(), "u", "decimal", "date", "io.debezium.data.VariableScaleDecimal"])
documents = st.recursive(
    scalars | words, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4)
)
objects = st.dictionaries(words, documents, max_size=4)
wrapped = (
    st.fixed_dictionaries({"schema": objects, "payload": objects})
    | st.fixed_dictionaries({"op": words, "after": objects | documents})
    | objects
)
DECODERS = [
    Decoder(settings_for(**settings))
    for settings in (
        {},
        {"records__root": "payload", "records__ignore": ["tags.value"]},
        {"records__root": "after", "records__late_label_when": {"op": "u"}, "records__weight_field": "value"},
        {"records__label_field": "tags.label", "model__learner": "secos-regressor"},
    )
]


@fuzz
@given(st.lists(wrapped | st.lists(wrapped, max_size=2), min_size=4, max_size=4))
def test_every_record_is_read_or_rejected_whatever_it_holds(values):
    messages = [source(value, offset) for offset, value in enumerate(values)]
    for decoder in DECODERS:
        counts = [
            1 if isinstance(each, Counted | Rejected) or each.batch else len(each.messages)
            for each in decoder.decode(messages)
        ]
        assert sum(counts) == len(messages)
