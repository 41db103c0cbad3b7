"""`resend`."""

from typing import Annotated

from typer import BadParameter, Option

from stream_ecos.cli.daemon import Group, State
from stream_ecos.cli.options import Assignments, Brokers, Config, Topic
from stream_ecos.cli.output import say


def resend(
    brokers: Brokers = None,
    topic: Topic = None,
    state: State = None,
    group: Group = None,
    config: Config = None,
    assignments: Assignments = None,
    reasons: Annotated[
        list[str] | None,
        Option(
            "--reason", metavar="REASON", help="Which to send. Repeatable. Without it, they are only counted."
        ),
    ] = None,
) -> None:
    """Send dead letters back to the topics that they came from, each once."""
    from stream_ecos.service.reasons import Reason
    from stream_ecos.service.settings import load_settings

    if unknown := set(reasons or ()) - set(Reason):
        raise BadParameter(f"{unknown.pop()!r} is not one of {', '.join(Reason)}.", param_hint="'--reason'")
    flags = {"kafka": {"brokers": brokers, "topic": topic, "group": group}, "checkpoint": {"state": state}}
    settings = load_settings(config, flags, assignments or [])

    from stream_ecos.service.operations.resending import resend as send_again

    for line in send_again(settings, reasons or ()):
        say(line)
