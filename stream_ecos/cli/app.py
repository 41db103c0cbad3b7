"""The list of commands."""

from typing import Annotated

import typer

from stream_ecos.cli import daemon, demo, init, offline, predict, resend, simulator, state

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"stream-ecos {version('stream-ecos')}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Learn from a Kafka topic as it flows. To see it work, run: stream-ecos demo"""


for _command in (
    demo.demo,
    init.init,
    daemon.run,
    daemon.check,
    state.inspect,
    state.export,
    state.rollback,
    state.forget,
    resend.resend,
    offline.evaluate,
    predict.predict,
    offline.optimise,
    simulator.replay,
    simulator.simulate,
    simulator.prepare,
):
    app.command()(_command)
