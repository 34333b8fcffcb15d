"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from eventsift.errors import CorpusError

FORMATS_HELP = "JSON Lines, a Label Studio export, a brat directory"
LabelledCorpus = Annotated[Path, typer.Argument(help=f"{FORMATS_HELP}.")]
TextCorpus = Annotated[Path, typer.Argument(help=f"{FORMATS_HELP}, or one text per line.")]
ModelDirectory = Annotated[Path, typer.Argument(metavar="DIR", help="A model directory.")]
OutputFile = Annotated[Path, typer.Option(help="The JSON Lines file to write.")]
ConfigFile = Annotated[Path | None, typer.Option(help="The label config of a Label Studio export.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32)]
Encoder = Annotated[str | None, typer.Option(help="A Hugging Face name or a directory. [default: by language]")]
CONSOLIDATION_HELP = "The limit on learning from unlabelled texts, in minutes of two cores. 0 disables it."
Port = Annotated[int, typer.Option(min=1, max=65535)]


def validate_output_path(source: Path, out: Path) -> None:
    """Raise CorpusError if `out` is a directory, or a file that is part of the input `source`."""
    if out.is_dir():
        raise CorpusError(f"--out is {out}, a directory. Specify a file.")
    if out.is_file() and source.exists() and (out.samefile(source) or out.resolve().is_relative_to(source.resolve())):
        raise CorpusError(f"--out is {out}, which is also the input and would be overwritten. Specify another file.")
