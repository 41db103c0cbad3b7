"""A user with exactly the manual's ACLs, and with each one taken away."""

from benchmarks.daemon.lab import scratch
from benchmarks.hosts.common import failed_checks, run_to_end
from benchmarks.tables import show
from tests.secured import grant, least_acls, secured_broker
from tests.service.samples import labelled


def acls():
    """The topic has 50 good records and a bad one, so both outputs are written."""

    def line(without):
        topic, folder = broker.create_topic(), scratch()
        broker.produce(topic, [*labelled(50), b"not JSON"])
        given = settings | {"kafka__username": "narrow"}
        given["kafka__labels_topic"] = broker.create_topic(name=f"{topic}.labels")
        granted = least_acls(topic)
        right, kind, name = granted.pop(without) if without is not None else ("", "", "")
        grant(broker, granted)
        checked = " ".join(failed_checks(given["kafka__brokers"], topic, folder, **given))
        daemon = run_to_end(given["kafka__brokers"], topic, folder, **given)

        def verdict(complaint):
            named = right in complaint and f"{kind} {name}" in complaint
            return "passes" if not complaint else "fails, and names it" if named else f"fails: {complaint}"

        taken = f"{right} on {kind} `{name.replace(topic, 'T')}`" if right else "Nothing"
        return [
            taken,
            verdict(checked),
            verdict(daemon.log.splitlines()[-1] if daemon.process.returncode else ""),
        ]

    with secured_broker(scratch()) as (broker, settings):
        cases = [None, *range(len(least_acls("T")))]
        show("Each right taken away", ["Taken away", "`check`", "`run --until-end`"], map(line, cases))
