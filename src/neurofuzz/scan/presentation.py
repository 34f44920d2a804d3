"""A scan's result in words, tables and timelines."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from neurofuzz.files.recordings import clock
from neurofuzz.limits.sites import show_ratio
from neurofuzz.report import overview as any_job
from neurofuzz.report import page, patients, wording
from neurofuzz.report.blocks import Block, Grid, Headline, Line
from neurofuzz.report.case import ReportData
from neurofuzz.report.figures import inputs, pictures
from neurofuzz.report.figures.svg import Axis, Chart
from neurofuzz.report.wording import counted
from neurofuzz.scan.digest import BURSTS
from neurofuzz.scan.frame_log import FRAMES
from neurofuzz.scan.sources import Playlist
from neurofuzz.scan.summary import Burst, ScanSummary
from neurofuzz.store.evidence import Evidence, Finding
from neurofuzz.store.summary import Range

_BURSTS_AT_FIRST, _FRAMES_SHOWN, _FILES_SHOWN = 8, 5, 50


def overview(summary: ScanSummary, directory: Path) -> Iterator[Block]:
    if summary.limits:
        yield any_job.limits_table(summary, needs_proof=False)
    yield from patients.blocks(summary)
    worst = sorted(summary.bursts, key=lambda burst: -burst.severity)[:_BURSTS_AT_FIRST]
    if worst:
        yield _bursts_table([burst for burst in summary.bursts if burst in worst], summary)
    if summary.burst_count > len(worst):
        yield Line(f"These are the worst {len(worst)} of {summary.burst_count:,} bursts. {BURSTS} lists them all.")
    yield _headline(summary)
    if rates := _rates(summary):
        yield Line(rates)
    yield from any_job.closing_remarks(summary, directory)
    yield Line(f"Every frame: {directory / FRAMES}")


def _headline(summary: ScanSummary) -> Headline:
    scanned = counted(summary.tests, "frame")
    scanned += f" ({_duration(summary.recorded_seconds)} of recording)" * bool(summary.recorded_seconds)
    if broken := wording.named(summary, "violated"):
        bursts = f", in {counted(summary.burst_count, 'burst')}" * bool(summary.burst_count)
        rest = f". {summary.violating:,} of {scanned} broke a limit{bursts}."
        return Headline(f"Violated: {', '.join(broken)}", rest, "violated")
    if summary.passed:
        return Headline("No violation", f" in {scanned}. Other scenes may still break a limit.", "not_found")
    return Headline("No verdict", f" after {scanned}.", "not_checked")


def _rates(summary: ScanSummary) -> str:
    def shown(rate: Range) -> str:
        return f"{float(f'{rate.estimate:.3g}'):,g} (95% interval {wording.interval(rate)})"

    bursts, frames = summary.bursts_per_hour, summary.frames_per_hour
    if bursts and frames:
        return f"Per hour of such recording: bursts, {shown(bursts)}; violating frames, {shown(frames)}."
    if bursts and summary.passed:
        return f"Bursts per hour of such recording: {wording.interval(bursts)}, with 95% confidence."
    return ""


def _duration(seconds: float) -> str:
    size, unit = _time_unit(seconds)
    return f"{seconds / size:.3g} {unit}"


def _time_unit(seconds: float) -> tuple[int, str]:
    return (3600, "hours") if seconds >= 7200 else (60, "minutes") if seconds >= 120 else (1, "seconds")


def _bursts_table(bursts: list[Burst], summary: ScanSummary) -> Grid:
    def worst(name: str, score: float | None) -> str:
        has_ratio = name in summary.limits and summary.limits[name].worst is not None
        return f"{name} {show_ratio(score)}".strip() if has_ratio else name

    def span(first: str, last: str) -> str:
        return first if first == last else f"{first} to {last}"

    rows = [
        [
            burst.source,
            span(str(burst.first_frame), str(burst.last_frame)),
            span(*(clock(time) if time is not None else "" for time in (burst.start, burst.end))),
            ", ".join(worst(name, score) for name, score in burst.worst.items()),
        ]
        for burst in bursts
    ]
    return Grid(["Recording", "Frames", "Time", "Worst"], rows)


def timeline(case: ReportData, summary: ScanSummary, playlist: Playlist) -> dict[str, Any]:
    """The view of the report's timeline: each limit's chart with its worst frames, the bursts, and the files."""
    evidence, charts = case.evidence, []
    side = pictures.longest_side(2 * _FRAMES_SHOWN * len(case.drawn_limits))
    for limit, result in case.drawn_limits if summary.tests and "timeline_scores" in evidence.measurements else ():
        index = evidence.limits.all.index(limit)
        frames = [_frame(evidence, each, limit.name, side) for each in _worst_frames(evidence, index)]
        chart = _chart(evidence, index, "score" if result.worst is None else "ratio")
        charts.append((limit, result, chart.drawn(f"{limit.name} through the recordings"), frames))
    recordings = [
        [each.source, f"{each.frames:,}", clock(each.seconds) if each.seconds else "", f"{each.violating:,}"]
        for each in summary.recordings[:_FILES_SHOWN]
    ]
    tables = {
        "bursts": _bursts_table(summary.bursts, summary),
        "recordings": Grid(["Recording", ">Frames", ">Length", ">Violating"], recordings),
    }
    return {name: page.from_blocks(name, name, [grid]).body for name, grid in tables.items()} | {
        "summary": summary,
        "charts": charts,
        "has_more_bursts": summary.burst_count > _BURSTS_AT_FIRST,
        "unlisted": summary.recording_count - len(recordings),
        "hashes": [(each.name, each.sha256[0]) for each in playlist.sources[:_FILES_SHOWN] if len(each.paths) == 1],
    }


def _chart(evidence: Evidence, index: int, label: str) -> Chart:
    measured = evidence.measurements
    scores, edges, unit = measured["timeline_scores"][:, index], measured["timeline_frames"], "frames"
    if (seconds := measured.get("timeline_seconds")) is not None and seconds[-1] > 0:
        size, unit = _time_unit(seconds[-1])
        edges = seconds / size
    up = Axis.covering([*scores, 1.1], label)
    chart = Chart(Axis(0, edges[-1], unit, whole=unit == "frames"), up, 150, 640)
    chart.steps(edges, np.where(np.isfinite(last := np.append(scores, scores[-1])), last, np.nan), "curve")
    chart.level(1, "limit")
    over = ~(scores <= 1)
    middles, heights = (edges[:-1] + edges[1:]) / 2, np.nan_to_num(scores, nan=up.high)
    chart.bars(middles[over], heights[over], edges[-1] / len(scores), "bar marked")
    return chart


def _worst_frames(evidence: Evidence, index: int) -> list[Finding]:
    """The stored frames that are worst for a limit, those far apart first. If none violates it, the nearest one."""
    ranked = sorted(evidence.records, key=lambda each: -each.outline.limit_scores[index])
    over = [each for each in ranked if each.outline.limit_scores[index] > 1]
    gap, apart = max((each.test for each in ranked), default=0) / 100, list[Finding]()
    for each in over:
        apart += [each] * all(abs(each.test - other.test) > gap for other in apart)
    chosen = {each.test: each for each in (*apart, *over)}
    return sorted(list(chosen.values())[:_FRAMES_SHOWN], key=lambda each: each.test) or ranked[:1]


def _frame(evidence: Evidence, record: Finding, limit: str, side: int) -> tuple[Markup, str, str, bool]:
    drawn = [
        pictures.of_input(each, record.inputs[each.name], side, record.seed_name)
        for each in evidence.inputs.values()
        if each.layout and inputs.is_pictured(each)
    ]
    site = record.results.worst(0, limit)
    return Markup().join(drawn), record.seed_name, show_ratio(site.ratio) or site.amount, site.violated
