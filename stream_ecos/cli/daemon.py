"""`run` and `check`."""

import json
from typing import Annotated, Any

from typer import BadParameter, Exit, Option

from stream_ecos.cli.options import Assignments, Brokers, Category, Config, Topic
from stream_ecos.cli.output import say

State = Annotated[
    str | None, Option(metavar="DIR_OR_URL", help="Where checkpoints go. Default: ./stream-ecos-state.")
]
Listen = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Metrics, probes and live page. Default: 127.0.0.1:9464.")
]
Group = Annotated[str | None, Option(metavar="NAME", help="The consumer group. Default: stream-ecos.TOPIC.")]


def run(
    brokers: Brokers = None,
    topic: Topic = None,
    state: State = None,
    listen: Listen = None,
    group: Group = None,
    category: Category = None,
    config: Config = None,
    assignments: Assignments = None,
    until_end: Annotated[
        bool, Option("--until-end", help="Stop once all that the topic holds now is learned and saved.")
    ] = False,
    accept: Annotated[
        list[str] | None,
        Option(metavar="CAUSE", help="Go on despite the cause that an error named. Repeatable."),
    ] = None,
) -> None:
    """Learn from a topic and publish predictions.

    Settings come from flags, then STREAM_ECOS_SECTION__KEY in the environment, then the TOML file.
    """
    from stream_ecos.service.settings import Accept, load_settings

    if unknown := set(accept or ()) - set(Accept):
        raise BadParameter(f"{unknown.pop()!r} is not one of {', '.join(Accept)}.", param_hint="'--accept'")
    settings = load_settings(
        config, _flags(brokers, topic, state, listen, group, category), assignments or []
    )

    from stream_ecos.service import daemon, logs

    logs.configure(settings.log)
    daemon.run(settings, until_end=until_end, accept=[Accept(cause) for cause in accept or ()])


def check(
    brokers: Brokers = None,
    topic: Topic = None,
    state: State = None,
    listen: Listen = None,
    group: Group = None,
    category: Category = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Print the settings in force, and test the connection."""
    from stream_ecos.service.check import check as find
    from stream_ecos.service.settings import load_settings

    settings = load_settings(
        config, _flags(brokers, topic, state, listen, group, category), assignments or []
    )
    for section, values in settings.shown().items():
        for key, value in values.items():
            say(f"{section}.{key} = {json.dumps(value, ensure_ascii=False)}")
    say()
    findings = find(settings)
    for finding in findings:
        say(f"{'ok    ' if finding.ok else 'FAILED'} {finding.text}")
    if not all(finding.ok for finding in findings):
        raise Exit(1)


def _flags(
    brokers: str | None,
    topic: str | None,
    state: str | None,
    listen: str | None,
    group: str | None,
    category: list[str] | None,
) -> dict[str, Any]:
    names = [name.strip() for listed in category or () for name in listed.split(",")]
    return {
        "records": {"kinds": dict.fromkeys(names, "category") or None},
        "kafka": {"brokers": brokers, "topic": topic, "group": group},
        "checkpoint": {"state": state},
        "http": {"listen": listen},
    }
