"""brat's annotation.conf: the type hierarchy and the roles of each event type."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from eventsift.data.schema import Schema
from eventsift.formats.plain_text import read_numbered_lines

CONFIG_FILENAME = "annotation.conf"
UNTYPED = "Untyped_argument"
"""brat needs a type on every span. This one marks an untyped span."""

_ESCAPE_PATTERN = re.compile(r"_x([0-9a-f]{2,6})_")


def escape_label(label: str) -> str:
    """Escape the reserved characters in `label`, and a final digit, which brat would parse as a role suffix."""
    return re.sub(r"[^\w.\-]|^-|[0-9]\Z|_(?=x[0-9a-f]{2})", lambda match: f"_x{ord(match[0]):02x}_", label)


def unescape_label(escaped_name: str) -> str:
    return _ESCAPE_PATTERN.sub(lambda match: chr(min(int(match[1], 16), 0x10FFFF)), escaped_name)


def read_brat_config(directory: Path) -> Schema:
    """Return the schema in the annotation.conf of `directory`, or an empty schema if there is none."""
    names: dict[str, list[str]] = {"entities": [], "events": [], "relations": []}
    parents: dict[str, str] = {}
    type_roles: dict[str, tuple[str, ...]] = {}
    section = ""
    ancestors: list[tuple[int, str]] = []  # a stack of (indentation, name)
    path = directory / CONFIG_FILENAME
    for _, line in read_numbered_lines(path) if path.is_file() else ():
        content = line.strip()
        if header := re.fullmatch(r"\[(.+)\]", content):
            section, ancestors = header[1].strip().lower().replace("spans", "entities"), []
        elif section in names and content and content[0] not in "#-<":
            escaped_name, *arguments = content.split(maxsplit=1)
            name, depth = unescape_label(escaped_name.lstrip("!")), len(line) - len(line.lstrip())
            ancestors = [ancestor for ancestor in ancestors if ancestor[0] < depth]
            if ancestors and section != "relations":
                parents[name] = ancestors[-1][1]
            ancestors.append((depth, name))
            if not escaped_name.startswith("!") and name != UNTYPED:
                names[section].append(name)
                if section == "events":
                    roles = re.findall(r"(?:^|,)\s*([^\s,:?*+{<]+)[^\s:]*:", "".join(arguments))
                    type_roles[name] = tuple(dict.fromkeys(map(unescape_label, roles)))
    events, entities, relations = (tuple(dict.fromkeys(names[key])) for key in ("events", "entities", "relations"))
    all_roles = tuple(dict.fromkeys(role for roles in type_roles.values() for role in roles))
    # Equiv has its own line syntax, which is not parsed as a relation.
    relations = tuple(name for name in relations if name != "Equiv")
    return Schema(events, all_roles, entities, relations, parents, type_roles)


def write_brat_config(schema: Schema, directory: Path) -> None:
    """Write `schema` as the annotation.conf of `directory`."""

    def format_hierarchy(labels: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield each label and ancestor with its line, parents first."""
        paths = {(*reversed(schema.get_ancestors(name)), name) for name in labels}
        for path in sorted({full_path[:depth] for full_path in paths for depth in range(1, len(full_path) + 1)}):
            yield path[-1], "\t" * (len(path) - 1) + "!" * (path[-1] not in labels) + escape_label(path[-1])

    lines = ["[entities]", *(line for _, line in format_hierarchy(schema.entity_types)), UNTYPED, "", "[events]"]
    for name, line in format_hierarchy(schema.event_types):
        roles = [role for role in schema.roles if name in schema.event_types and schema.allows_role(name, role)]
        lines.append(f"{line}\t{', '.join(f'{escape_label(role)}*:<ANY>' for role in roles)}".rstrip())
    lines += ["", "[relations]", "<OVERLAP>\tArg1:<ANY>, Arg2:<ANY>, <OVL-TYPE>:<ANY>"]
    lines += [f"{escape_label(name)}\tArg1:<ANY>, Arg2:<ANY>" for name in schema.relation_types]
    (directory / CONFIG_FILENAME).write_text("\n".join([*lines, "", "[attributes]", ""]), encoding="utf-8")
