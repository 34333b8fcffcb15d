"""The simulation report: curves.csv, savings.md and curves.png."""

import csv
from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path

from eventsift.evaluation.annotation_cost import ActionCosts
from eventsift.selection.registry import DEFAULT_STRATEGY
from eventsift.simulation import curves
from eventsift.simulation.curves import CurvePoint, PointMetric, RunsBySeed, compute_cost_ratio, tabulate_points
from eventsift.simulation.run import ALL_DATA
from eventsift.utils.atomic_write import write_file_atomically
from eventsift.utils.markdown import format_markdown_table

_TASKS, _WORDS, _EFFORT, _QUALITY = map(attrgetter, ("tasks", "words", "effort_seconds", "quality"))
_TARGET_QUALITY_FRACTION = 0.9


def write_report(points: Sequence[CurvePoint], directory: Path) -> str:
    """Write the report on `points` to `directory`, and return the text of savings.md."""
    strategies = curves.group_by_strategy(points)
    all_data = strategies.pop(ALL_DATA)[0][0] if ALL_DATA in strategies else None
    with write_file_atomically(directory / "curves.csv") as stream:
        writer = csv.DictWriter(stream, curves.CURVE_COLUMNS)
        writer.writeheader()
        writer.writerows(point.to_json() for point in sorted(points) if point.strategy != ALL_DATA)
    text = "\n\n".join(_format_sections(strategies, all_data)) + "\n"
    with write_file_atomically(directory / "savings.md") as stream:
        stream.write(text)
    _plot_curves(strategies, all_data, directory / "curves.png")
    return text


def _format_cost_ratio(ratio: curves.CostRatio) -> str:
    ratios = [ratio.mean, *sorted(ratio.by_seed, key=lambda value: (value is None, value))]
    mean, *by_seed = ("never" if value is None else f"{value:.2f}" for value in ratios)
    return mean + (f" ({by_seed[0]} to {by_seed[-1]})" if len(by_seed) > 1 else "")


def _format_final_round(runs: RunsBySeed, all_data: CurvePoint | None) -> list[str]:
    tasks, words, effort, quality = (
        tabulate_points(runs.values(), metric)[:, -1] for metric in (_TASKS, _WORDS, _EFFORT, _QUALITY)
    )
    cells = [str(len(runs)), f"{tasks.mean():.0f}", f"{words.mean():.0f}", f"{effort.mean() / 3600:.2f}"]
    cells.append(f"{quality.mean():.1f} ({quality.min():.1f} to {quality.max():.1f})")
    if all_data:
        curve = curves.compute_mean_curve(list(runs.values()), _TASKS)
        task_count = curve.interpolate_cost(_TARGET_QUALITY_FRACTION * all_data.quality)
        cells.append("not reached" if task_count is None else f"{task_count / all_data.tasks:.0%}")
    return cells


def _format_sections(strategies: dict[str, RunsBySeed], all_data: CurvePoint | None) -> Iterator[str]:
    yield "After the last round. Quality is the mean of trigger and attached F1; brackets give the range over seeds."
    header = ["Strategy", "Seeds", "Tasks", "Words", "Hours", "Quality"]
    if all_data:
        header += [
            f"Pool needed for {_TARGET_QUALITY_FRACTION:.0%} of {all_data.quality:.1f}, the whole pool's quality"
        ]
    rows = ([name, *_format_final_round(runs, all_data)] for name, runs in strategies.items())
    yield format_markdown_table(header, rows)

    if baseline := strategies.get("random"):
        yield (
            "The cost of reaching the final quality of `random`, as a fraction of its cost. Below 1 is a saving. "
            '"never" means that the quality was not reached: a strategy that selects cheap tasks may need more rounds.'
        )
        costs: dict[str, tuple[PointMetric, ...]] = {
            "Effort, against no pre-annotation": (_EFFORT, attrgetter("unassisted_seconds")),
            "Effort": (_EFFORT,),
            "Edit costs halved": (curves.scale_edit_costs(0.5),),
            "Doubled": (curves.scale_edit_costs(2),),
            "Tasks": (_TASKS,),
            "Words": (_WORDS,),
        }
        rows = (
            [name, *(_format_cost_ratio(compute_cost_ratio(runs, baseline, *metrics)) for metrics in costs.values())]
            for name, runs in strategies.items()
        )
        yield format_markdown_table(["Strategy", *costs], rows)
    else:
        yield "Add `--strategy random` to see savings."
    others = {name: runs for name, runs in strategies.items() if name not in (DEFAULT_STRATEGY, "random")}
    if others and (default := strategies.get(DEFAULT_STRATEGY)):
        yield f"The cost ratio of `{DEFAULT_STRATEGY}` against each other strategy."
        rows = ([name, _format_cost_ratio(compute_cost_ratio(default, runs, _EFFORT))] for name, runs in others.items())
        yield format_markdown_table(["Baseline", "Effort"], rows)
    seconds = ActionCosts()
    yield (
        f"Effort is modelled, and its constants are assumptions: {seconds.task:g} s for a task, {seconds.word:g} s to "
        f"read a word, {seconds.check:g} s to check a suggested span or link, {seconds.fix:g} s to delete or relabel "
        f"one, {seconds.add:g} s to add one."
    )


def _plot_curves(strategies: dict[str, RunsBySeed], all_data: CurvePoint | None, path: Path) -> None:
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 5), layout="constrained")
    metrics: dict[str, PointMetric] = {
        "Tasks": _TASKS,
        "Words": _WORDS,
        "Modelled effort (hours)": lambda point: point.effort_seconds / 3600,
    }
    panels = figure.subplots(1, len(metrics), sharey=True)
    for panel, (title, metric) in zip(panels, metrics.items(), strict=True):
        for index, (name, runs) in enumerate(strategies.items()):
            costs, quality = tabulate_points(runs.values(), metric).mean(0), tabulate_points(runs.values(), _QUALITY)
            color = "black" if name == "random" else colormaps["tab10"](index % 10)
            width = 2.5 if name in (DEFAULT_STRATEGY, "random") else 1.2
            panel.plot(costs, quality.mean(0), ".-" if index < 10 else ".--", color=color, lw=width, label=name)
            panel.fill_between(costs, quality.min(0), quality.max(0), color=color, alpha=0.1, lw=0)
        if all_data:
            panel.axhline(all_data.quality, color="grey", linestyle=":", label="the whole pool")
        panel.set_xlabel(title)
        panel.set_xlim(left=0)
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("Quality: mean over seeds, and their range")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=100)
