"""`init`."""

import json
import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from stream_ecos.cli.options import Assignments, Brokers, Config, Topic, writable
from stream_ecos.cli.output import percent, say
from stream_ecos.errors import InputError

if TYPE_CHECKING:
    from stream_ecos.service.records.proposal.proposal import Proposal

_MOST_FIELDS_SHOWN = 100
_EXAMPLE_CHARACTERS = 28


def init(
    brokers: Brokers = None,
    topic: Topic = None,
    label: Annotated[
        str | None, Option(metavar="FIELD", help="The field to predict. Default: label.")
    ] = None,
    out: Annotated[
        Path, Option(metavar="FILE", callback=writable, help="Where to write the settings.")
    ] = Path("stream-ecos.toml"),
    force: Annotated[bool, Option("--force", help="Replace that file if it exists.")] = False,
    records: Annotated[
        int, Option(metavar="N", min=1, help="How many of the newest records to read.")
    ] = 2000,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Sample a topic, show how each field would be read, and write settings to start from."""
    if out.exists() and not force:
        raise BadParameter(f"{out} exists. Name another file, or give --force.", param_hint="'--out'")

    import tomli_w

    from stream_ecos.service.kafka.sample import sample_topic
    from stream_ecos.service.records.proposal.proposal import propose
    from stream_ecos.service.settings import load_settings
    from stream_ecos.service.settings.loading import written_form

    flags = {"kafka": {"brokers": brokers, "topic": topic}, "records": {"label_field": label}}
    given = load_settings(config, flags, assignments or [])
    if not (messages := sample_topic(given.kafka, records)):
        raise InputError(f"the topic {given.kafka.topic} is empty: send it some records first")
    count = len(messages)
    if given.kafka.labels_topic:
        messages += sample_topic(given.kafka, records, given.kafka.labels_topic)
    proposal = propose(messages, given)
    tree, secrets = written_form(proposal.settings)
    out.write_text(tomli_w.dumps(tree), "utf-8")

    say(f"Read {count:,} records of {given.kafka.topic}. Each is {proposal.record_kind}.")
    _show_roles(proposal)
    say()
    _show_fields(proposal)
    say()
    for warning in proposal.warnings:
        say(f"warning: {warning}")
    for name in secrets:
        say(f"note: {name} is a secret, so it was not written. Give it to run as you gave it here.")
    say(f"Wrote {out}. Next: stream-ecos run --config {shlex.quote(str(out))}")


def _show_roles(proposal: "Proposal") -> None:
    settings, counts = proposal.settings, Counter(proposal.labels)
    if settings.records.root:
        say(f"Row    {settings.records.root}")
    if "id_field" in proposal.changes["records"]:
        say(f"Id     {settings.records.id_field}")
    if "model" in proposal.changes:
        say(f"Label  {settings.records.label_field}: an amount, for {settings.model.learner}")
    elif counts:
        shares = [f"{_brief(label)} {percent(n / counts.total())}" for label, n in counts.most_common(5)]
        more = f", and {len(counts) - len(shares)} more" if len(counts) > len(shares) else ""
        say(f"Label  {settings.records.label_field}: {', '.join(shares)}{more}")


def _show_fields(proposal: "Proposal") -> None:
    shown = proposal.fields[:_MOST_FIELDS_SHOWN]
    lines = [(f.name, f.kind, percent(f.gaps), ", ".join(map(_brief, f.examples))) for f in shown]
    width = min(max(len(name) for name in ("Field", *(field.name for field in shown))), 48)
    for name, kind, gaps, examples in (("Field", "Kind", "Gaps", "Examples"), *lines):
        say(f"{name:{width}}  {kind:8}  {gaps:>6}  {examples}")
    if len(proposal.fields) > len(shown):
        say(f"and {len(proposal.fields) - len(shown):,} more")


def _brief(value: Any) -> str:
    text = repr(value) if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _EXAMPLE_CHARACTERS else f"{text[: _EXAMPLE_CHARACTERS - 3]}..."
