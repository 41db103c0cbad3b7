"""Other programs that answer a topic. `python -m benchmarks.daemon.baselines NAME BROKER TOPIC COUNT`."""

import json
import sys


def bare(address, topic, count):
    """kafka-python alone, with the daemon's client settings: it decodes nothing and sends a fixed answer."""
    from kafka import KafkaConsumer, KafkaProducer, TopicPartition

    from stream_ecos.service.kafka.clients import CONSUMER, PRODUCER

    common = {"bootstrap_servers": address, "metrics_enabled": False}
    consumer = KafkaConsumer(**common, **CONSUMER | {"auto_offset_reset": "earliest"})
    producer = KafkaProducer(**common, **PRODUCER)
    consumer.assign([TopicPartition(topic, 0)])
    answer = (
        b'{"id":"1234","prediction":"IH","confidence":0.61234,"model_version":0,"partition":0,"offset":1234}'
    )
    answers = f"{topic}.predictions"
    while count > 0:
        for records in consumer.poll(50, 2000).values():
            for _ in records:
                producer.send(answers, answer, partition=0)
            count -= len(records)
    producer.close()
    consumer.close()


def forest(address, topic, count):
    """confluent-kafka around river's adaptive random forest."""
    from confluent_kafka import Consumer, Producer
    from river.forest import ARFClassifier

    common, model = {"bootstrap.servers": address}, ARFClassifier(seed=1)
    consumer, producer = (
        Consumer(common | {"group.id": topic, "auto.offset.reset": "earliest"}),
        Producer(common),
    )
    consumer.subscribe([topic])
    while count > 0:
        for message in consumer.consume(min(count, 500), 0.05):
            record = json.loads(message.value())
            x = dict(enumerate(record["features"]))
            answer = {"id": record["id"], "prediction": model.predict_one(x)}
            model.learn_one(x, record["label"])
            producer.produce(f"{topic}.predictions", json.dumps(answer))
            count -= 1
    producer.flush()
    consumer.close()


if __name__ == "__main__":
    name, address, topic, count = sys.argv[1:]
    {"bare": bare, "forest": forest}[name](address, topic, int(count))
