"""Seeded records, and a shard to give them to without a broker."""

import json
import time
from collections import Counter
from types import SimpleNamespace

import numpy as np

from stream_ecos.service.kafka.snapshot import Topic, TopicsSnapshot
from stream_ecos.service.labels.account import LabelAccount
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.models.learners import first_model
from stream_ecos.service.models.store import ModelStore
from stream_ecos.service.records.decoder import Decoder
from stream_ecos.service.settings import load_settings
from stream_ecos.service.shards.pipeline import Context
from stream_ecos.service.shards.shard import Shard
from stream_ecos.service.stages import Message
from stream_ecos.storage.archive import pack
from stream_ecos.storage.models import model_to_tree


def labelled(count, seed=0, width=4, noise=0.6):
    """Records of three overlapping classes, with ids."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(3, size=count)
    rows = (np.eye(3, width)[classes] + noise * rng.normal(size=(count, width))).round(4)
    return [
        {"id": f"{seed}-{i}", "features": row, "label": "abc"[k]}
        for i, (row, k) in enumerate(zip(rows.tolist(), classes, strict=True))
    ]


def with_late_labels(records, delay):
    """Each record without its label, and the label `delay` records later."""
    timed = [(i, {"id": r["id"], "features": r["features"]}) for i, r in enumerate(records)]
    timed += [(i + delay + 0.5, {"id": r["id"], "label": r["label"]}) for i, r in enumerate(records)]
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


def fingerprint(model):
    """All of a model but the cap on its features, which a daemon takes from its settings."""
    twin = model.copy()
    twin.reading.max_columns = 4096
    return pack(model_to_tree(twin))


def settings_for(**given):
    """`section__key=value`, over a topic called `t`."""
    flags = {"kafka.brokers": "127.0.0.1:1", "kafka.topic": "t", "optimiser.enabled": False}
    return load_settings(flags=flags | {name.replace("__", "."): value for name, value in given.items()})


def source(value, offset=0, key=None, timestamp=0, topic="t", partition=0):
    data = value if value is None or isinstance(value, bytes) else json.dumps(value).encode()
    return Message(topic, partition, offset, timestamp, key, data)


class Bench:
    """A shard of one partition, with its state in `folder` and its outputs in lists."""

    max_answer_bytes = 2**20

    def __init__(self, folder, accept=(), partition=0, partitions=1, **given):
        self.partition, self._partitions = partition, partitions
        self.answers, self.dead_letters, self.dead_values = [], [], []
        self.settings = settings = settings_for(checkpoint__state=str(folder), **given)
        self.monitor, self.store = Monitor(settings), ModelStore(settings.model.max_megabytes)
        self.monitor.models = self.store
        output = SimpleNamespace(
            answers=self._answers, dead_letter=self._dead_letter, max_answer_bytes=self.max_answer_bytes
        )
        model, self.account = first_model(settings), LabelAccount(self.monitor.unjoined)
        context = Context(
            settings,
            frozenset(accept),
            self.monitor,
            self.store,
            Decoder(settings),
            model,
            output,
            self.account,
        )
        self.shard = Shard.open(partition if settings.model.per == "key" else None, context, ())
        self.store.add(self.shard.models)
        self.snapshot()

    def snapshot(self, ends=0):
        names = self.settings.kafka.inputs
        starts, ends = ({(name, self.partition): offset for name in names} for offset in (0, ends))
        self.shard.follow(
            TopicsSnapshot(
                time.time(), dict.fromkeys(names, Topic("id", self._partitions)), starts, ends, starts
            )
        )
        self.shard.read_afresh()

    def _answers(self, messages, values):
        self.answers += values

    def _dead_letter(self, source, reason, detail):
        self.dead_letters.append((source.offset, reason))
        self.dead_values.append(source.value)

    def fetch(self, values, keys=None, timestamps=None, topic="t"):
        """Put records in the backlog, to be merged with those of the other topic."""
        start = self.shard.offsets[topic, self.partition]
        messages = [
            source(
                value, start + i, keys and keys[i], timestamps[i] if timestamps else 0, topic, self.partition
            )
            for i, value in enumerate(values)
        ]
        self.shard.backlog.add((topic, self.partition), messages)
        return self

    def feed(self, values, keys=None, timestamps=None, topic="t"):
        self.fetch(values, keys, timestamps, topic)
        while messages := self.shard.backlog.peek(behind=lambda partition: False):
            self.shard.consume(messages)
        return self

    def checkpoint(self):
        if not self.shard.draft:
            self.shard.begin_checkpoint(0)
        while not self.shard.continue_checkpoint(0, 1):
            time.sleep(0.001)
        return self

    def model(self, key=None):
        return self.shard.models.get(key, to_change=False).model

    @property
    def predictions(self):
        return [json.loads(answer)["prediction"] for answer in self.answers]

    @property
    def outcomes(self):
        return dict(+Counter(self.monitor.records))

    @property
    def unjoined(self):
        return dict(+Counter(self.monitor.unjoined_reasons))
