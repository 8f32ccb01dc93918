"""`ptxgen schema`."""

import click

from ptxgen.cli.output import show_json
from ptxgen.workflows.schema import json_schema


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of spec files, for editors."""
    show_json(json_schema())
