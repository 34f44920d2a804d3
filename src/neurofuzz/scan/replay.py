"""Replays the findings of a scan that carried state. By itself, such a finding lacks the past that made it violate."""

from dataclasses import replace

from neurofuzz.errors import InputError
from neurofuzz.jobs import life
from neurofuzz.regressions.replay import Replay, Replayed
from neurofuzz.scan.sources import Playlist, Source
from neurofuzz.store.baseline import FindingStatus
from neurofuzz.store.summary import JobSummary
from neurofuzz.target.target import Target

# What a clip by itself can't settle, and its whole recording can.
_OPEN = (FindingStatus.FIXED, FindingStatus.UNREPEATABLE, FindingStatus.SILENT, FindingStatus.IN_DOUBT)
_SILENT_RATIO = 0.02


def in_recordings(alone: Replay, playlist: Playlist, target: Target) -> Replay:
    """Scan again the recordings of the findings that held when run alone, and judge those findings by that."""
    findings = list(alone.findings)
    for source in playlist.sources:
        marks = (f"{source.name}, frame", f"{source.name} #")
        own = [n for n, e in enumerate(findings) if not e.violates and any(m in e.finding.seed_name for m in marks)]
        if own:
            again = _scanned_again(source, playlist, target)
            for number in own:
                findings[number] = _judged(findings[number], again)
    if all(each.violates for each in alone.findings):
        return alone
    unchecked = (each.problem for each in findings if each.fate.status == "unchecked")
    note = "The model has state, so the recordings of findings that hold by themselves were scanned again."
    return replace(alone, findings=findings, notes=[*alone.notes, note], doubts=list(dict.fromkeys(unchecked)))


def _scanned_again(source: Source, playlist: Playlist, target: Target) -> JobSummary:
    data = [path + f":{source.key}" * bool(source.key) for path in source.paths]
    try:
        source.require_unchanged()
        return life.start("scan", target=target, data=data, rate=playlist.rate, channels=playlist.channels).summary
    except InputError as error:
        return JobSummary(doubts=[f"A finding may need the frames before it, and {error}"])


def _judged(replayed: Replayed, again: JobSummary) -> Replayed:
    """A finding remains as long as its recording breaks any limit that it broke."""
    finding = replayed.finding
    broken = [again.limits[name] for name in {site.limit: 0 for site in finding.violations} if name in again.limits]
    if still := [limit for limit in broken if limit.verdict == "violated"]:
        return Replayed(finding, still[0].worst_site, FindingStatus.REMAINING)
    if replayed.fate not in _OPEN:
        return replayed
    if again.doubts:
        return Replayed(finding, None, FindingStatus.IN_DOUBT, " ".join(again.doubts))
    if any(limit.worst is not None and limit.worst < _SILENT_RATIO for limit in broken):
        return Replayed(finding, None, FindingStatus.SILENT, "The encoder went silent on the recording.")
    return Replayed(finding, broken[0].worst_site if broken else replayed.now, FindingStatus.FIXED)
