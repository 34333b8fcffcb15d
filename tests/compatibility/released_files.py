"""Access to the files that released versions wrote."""

import json
import shutil
from pathlib import Path

FORMAT_1 = Path(__file__).with_name("format_1")


def unpack_archive(name, destination):
    shutil.unpack_archive(FORMAT_1 / f"{name}.tar.xz", destination, filter="data")
    return destination / name


def read_project_file(name):
    return json.loads((FORMAT_1 / "project" / name).read_bytes())
