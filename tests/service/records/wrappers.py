"""A row as other programs put it on a topic."""


def debezium(row, op="c"):
    source = {
        "version": "3.0.0.Final",
        "connector": "postgresql",
        "db": "shop",
        "table": "orders",
        "lsn": 1000,
    }
    return {"before": None, "after": row, "source": source, "op": op, "ts_ms": 1790000000000}


def connect(row):
    return {"schema": {"type": "struct", "fields": [{"field": name} for name in row]}, "payload": row}


def debezium_with_schema(row):
    return connect(debezium(row))


def cloud_event(row):
    return {"specversion": "1.0", "id": "e1", "type": "order.closed", "source": "/orders", "data": row}


def telegraf(row):
    tags = {name: value for name, value in row.items() if isinstance(value, str)}
    fields = {name: value for name, value in row.items() if name not in tags}
    return {"name": "orders", "timestamp": 1790000000, "tags": tags, "fields": fields}


def telegraf_batch(row):
    return {"metrics": [telegraf(row)]}


WRAPPERS = [debezium, connect, debezium_with_schema, cloud_event, telegraf]
