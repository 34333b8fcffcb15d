"""The Markdown model card: labels, training data and scores."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import regex

from eventsift.data.document import Document
from eventsift.evaluation.intervals import (
    ESTIMATED_MEASURES,
    MIN_TASKS_FOR_INTERVAL,
    MIN_TRIGGERS_FOR_INTERVAL,
    count_matches_per_task,
    estimate_scores,
    has_enough_evidence,
)
from eventsift.evaluation.metrics import collect_scored_items, compute_scores
from eventsift.extractor import Extractor
from eventsift.utils.markdown import format_markdown_table

_HEADING_AND_MEASURE_BY_KIND = {
    "event": ("Event type", "trigger"),
    "role": ("Role", "attached"),
    "entity": ("Entity type", "entity"),
    "relation": ("Relation", "relation"),
}


def _escape_markdown(text: str) -> str:
    return regex.sub(r"[\\`*\[\]<>|&!#~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def render_model_card(
    title: str,
    extractor: Extractor,
    documents: Sequence[Document],
    pairs: Sequence[tuple[Document, Document]],
    origin: str,
) -> str:
    """Describe `extractor`, trained on `documents`, under `title`.

    `pairs` are (gold, predicted) from before it was trained on those tasks; `origin` says how they were sampled.
    """
    schema, scores = extractor.schema, compute_scores(pairs)
    example_counts = Counter(label for document in documents for label in document.list_label_occurrences())
    sections = [
        f"# {_escape_markdown(title)}",
        f"An Eventsift event extractor: {_escape_markdown(extractor.encoder_name)}, trained on {len(documents):,} "
        f"tasks with {sum(len(document.events) for document in documents):,} events on {datetime.now(UTC):%Y-%m-%d}.",
        "```sh\neventsift predict MODEL_DIRECTORY texts.txt --out predictions.jsonl\n```",
        "`corpus.jsonl` contains the labelled texts. The model does not need it: remove it before sharing the model.",
        "## Scores",
    ]
    estimates = estimate_scores(count_matches_per_task(pairs))
    has_score = estimates["quality"].low is not None
    if has_score:
        rows = [
            [name, f"{estimates[name].value:.1f}", f"{estimates[name].low:.1f} to {estimates[name].high:.1f}"]
            for name in ESTIMATED_MEASURES
            if scores[name].gold
        ]
        sections.append(f"On {len(pairs):,} tasks {origin}. They were added to the training data after evaluation.")
        sections.append(format_markdown_table(["Measure", "F1", "90% interval"], rows))
    else:
        sections.append(
            f"There were too few labelled events for a score. It requires a test set of {MIN_TASKS_FOR_INTERVAL} "
            f"tasks, with {MIN_TRIGGERS_FOR_INTERVAL} events among them."
        )
    gold_items = [collect_scored_items(gold) for gold, _ in pairs]
    sections.append("## Labels")
    for kind, (heading, measure) in _HEADING_AND_MEASURE_BY_KIND.items():
        rows = []
        task_counts = Counter(name for items in gold_items for name in {item[0] for item in items[measure]})
        for _, name in schema.get_labels(kind):
            counts, cells = scores.by_label[measure][name], [name]
            if kind == "event":
                roles = [role for role in schema.roles if schema.allows_role(name, role)]
                cells += [schema.parents.get(name, ""), ", ".join(roles)]
            f1 = f"{counts.f1:.0f}" if has_score and has_enough_evidence(task_counts[name], counts.gold) else ""
            rows.append([*map(_escape_markdown, cells), f"{example_counts[kind, name]:,}", str(counts.gold), f1])
        if rows:
            header = [heading, *(["Parent", "Roles"] if kind == "event" else []), "Examples", "Scored", "F1"]
            sections.append(format_markdown_table(header, rows))
    return "\n\n".join(sections) + "\n"
