"""Whether an attempt's GPUs hang or lag, going by how each compares with its peers."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import numpy as np

from opskit.evidence.device_events import observed
from opskit.evidence.gpu_series import GpuSeries
from opskit.evidence.observations import PACE, Meaning, Observation
from opskit.metrics import stalls, stragglers
from opskit.metrics.activity import Activity, Gpu
from opskit.metrics.series import PROMETHEUS, moment
from opskit.metrics.signals import Signal
from opskit.metrics.stalls import Stall, StallSign
from opskit.metrics.stragglers import FEWEST_PEERS, Straggler, StragglerSign
from opskit.metrics.troubles import Trouble, troubles
from opskit.model.gaps import Cause, Gap
from opskit.support.text import count, duration_text, name_list, stamp

# Their GPUs rest between requests or tasks, and each goes at its own pace.
_NOT_IN_LOCK_STEP = ("Deployment", "StatefulSet", "LeaderWorkerSet", "Ray", "Spark", "Argo", "Pod")
_STALE = 300
_BEFORE_A_TIMEOUT = 8 * 60
"""A job that died of NCCL's ten-minute timeout has been seen to stall for at least this long."""
_SAMPLING_LAG = timedelta(minutes=3)
_MOST_NAMED = 64
_LINK_ERRORS = (Signal.PCIE_REPLAY, Signal.NVLINK_CRC, Signal.NVLINK_REPLAY, Signal.SYMBOL_ERRORS)
_ERRORS_A_MINUTE = 10
"""A healthy link has a few now and then."""
_TOGETHER = 300
_LONG_SLUMP = 1200

_STUCK = {
    StallSign.IDLE: "GPU {gpu} has been idle since {since}, while the others spin waiting for it",
    StallSign.SILENT: "GPU {gpu} stopped reporting when the others stopped working, at {since}",
    StallSign.FIRST: "GPU {gpu} stopped working before the others, which followed by {since}",
}
_CORDON = "Cordon {node}, and restart the job from its last checkpoint."
_SLOW = {
    StragglerSign.HOT: (
        "It is hotter than its peers, so it is probably throttled for heat",
        f"{_CORDON} Have its cooling checked.",
    ),
    StragglerSign.CAPPED: (
        "It is no hotter, so a power limit, the power brake or a clock setting is likely",
        "See `nvidia-smi -q -d PERFORMANCE,POWER` on {node}. If no setting explains it, cordon "
        "that node, and restart the job from its last checkpoint.",
    ),
    StragglerSign.STARVED: (
        "Its host probably keeps it waiting: the data loader, the CPU or storage",
        "Profile {pod} with py-spy, and look at the CPU and disk load of {node}. Reboot nothing.",
    ),
    StragglerSign.UNLIKE: (
        "No series says why",
        "Profile {pod}. If its work is the same as the others', run `dcgmi diag` on {node}.",
    ),
}


def pace(gpus: GpuSeries) -> Iterator[Observation | Gap]:
    activity, stall = gpus.pace
    in_lock_step = gpus.attempt.framework not in _NOT_IN_LOCK_STEP
    if not gpus.is_running:
        if stall and stall.rows and stall.worked and stall.lasted >= _BEFORE_A_TIMEOUT:
            yield from _hang(activity, stall) if stall.spinning else ()
        yield from _last_work(activity.until(gpus.end.timestamp())) if activity.gpus else ()
        return
    if not activity.gpus:
        if any(pod.gpus for pod in gpus.attempt.pods):
            yield _unread(gpus) if gpus.recent.gaps else _without_series(gpus)
    elif (silence := _silence(activity, gpus)) is not None:
        yield silence
    elif stall and stall.is_hang and (in_lock_step or (stall.spinning and stall.rows)):
        yield from _hang(activity, stall)
    elif found := stragglers.find_stragglers(activity, in_lock_step=in_lock_step):
        yield from (_lag(activity, each) for each in found[:_MOST_NAMED])
        yield from _why_not(activity, stall, in_lock_step) if stall else ()
    elif gpus.recent.gaps:
        yield _unread(gpus)
    else:
        yield from _why_not(activity, stall, in_lock_step)
    if activity.gpus:
        yield from _last_work(activity)
        yield from _left_out(gpus, activity)


def _note(text: str, advice: str = "") -> Observation:
    return Observation(PROMETHEUS, PACE, Meaning.NOTE, text, advice=advice)


def _unread(gpus: GpuSeries) -> Observation:
    text = "Its GPUs' series could not all be read, so a hang or a straggler may not show"
    return _note(text, gpus.recent.gaps[0].detail)


def _without_series(gpus: GpuSeries) -> Observation:
    if gpus.is_too_young:
        return _note("It has only just begun, so its GPUs were not compared")
    if gpus.recent.series:
        return _note(
            "dcgm-exporter does not say which GPUs its pods hold, so they were not compared"
        )
    return _note("Prometheus has no series of its GPUs, so they were not compared")


def _silence(activity: Activity, gpus: GpuSeries) -> Gap | None:
    known = activity.times[~np.isnan(activity.share_working)]
    if len(known) and gpus.end.timestamp() - known[-1] <= _STALE + activity.step:
        return None
    since = f" since {stamp(moment(known[-1]))}" if len(known) else ""
    detail = f"Most of the job's GPUs have had no sample{since}, so they were not compared."
    return Gap(PROMETHEUS, Cause.STALE, f"{detail} Check dcgm-exporter and its scrapes.")


def _left_out(gpus: GpuSeries, activity: Activity) -> Iterator[Gap]:
    lately = activity.reported[:, -max(round(_STALE / activity.step), 2) :]
    reporting = {gpu.node for gpu, heard in zip(activity.gpus, lately, strict=True) if heard.any()}
    holding = {pod.node_name for pod in gpus.attempt.pods if pod.gpus and pod.phase == "Running"}
    if reporting and (missing := sorted(holding - reporting)):
        detail = f"Prometheus has no recent series of the job's GPUs on {name_list(missing)}."
        yield Gap(PROMETHEUS, Cause.PARTIAL, f"{detail} They could not be compared.")


def _last_work(activity: Activity) -> Iterator[Observation]:
    """It outlived whatever came before that."""
    if activity.measure is Signal.TENSOR and len(
        at := activity.times[activity.share_working > 0.5]
    ):
        time = moment(at[-1] - activity.step) - _SAMPLING_LAG
        yield Observation(PROMETHEUS, "gpus-worked", Meaning.PROGRESS, "Its GPUs worked", time=time)


def _about(gpu: Gpu, seen: Observation) -> Observation:
    return replace(seen, node=gpu.node, pod=gpu.pod, rank=gpu.rank, gpu=gpu.uuid)


def _hang(activity: Activity, stall: Stall) -> Iterator[Observation]:
    since = moment(stall.since)
    stuck = Observation(PROMETHEUS, "gpus-stalled", Meaning.STUCK, "", time=since)
    for gpu in (activity.gpus[row] for row in stall.rows[:_MOST_NAMED]):
        text = _STUCK[stall.sign].format(gpu=gpu.index, since=stamp(since))
        yield _about(gpu, replace(stuck, text=text))
    if not stall.rows:
        doing = "spun without working" if stall.spinning else "been idle"
        gpus = count(len(activity.gpus), "GPU")
        text = f"Its {gpus} have {doing} since {stamp(since)}, and none stopped before the rest"
        yield replace(stuck, text=text)


def _lag(activity: Activity, straggler: Straggler) -> Observation:
    gpu = activity.gpus[straggler.row]
    cause, advice = _SLOW[straggler.sign]
    own = straggler.own
    peers = straggler.peers
    differs = {
        Signal.CLOCK: f"runs at {own:,.0f} MHz, and its peers at {peers:,.0f}",
        Signal.UTILISATION: f"is busy {own:.0f}% of the time, and its peers {peers:.0f}%",
        Signal.TENSOR: f"has its tensor cores {own:.0%} active, and its peers {peers:.0%}",
    }[straggler.signal]
    seen = Observation(
        PROMETHEUS,
        f"straggler-{straggler.sign.name.lower()}",
        Meaning.SLOW,
        f"GPU {gpu.index} {differs}. {cause}",
        time=moment(straggler.since) if straggler.since else None,
        action="inspect" if straggler.sign is StragglerSign.HOT else "",
        advice=advice.format(node=gpu.node, pod=gpu.pod),
    )
    return _about(gpu, seen)


def _why_not(activity: Activity, stall: Stall | None, in_lock_step: bool) -> Iterator[Observation]:
    """What the comparison could and could not show, where it found nothing."""
    peers = int(activity.in_use.sum())
    if stall and in_lock_step:
        again = stamp(moment(stall.since + stall.needs))
        yield _note(
            f"Its GPUs have done no work since {stamp(moment(stall.since))}, as in a checkpoint. "
            f"A pause of {duration_text(stall.needs)} would count as a hang",
            f"Look again at {again}. If its owner says that it never pauses so long, it has hung.",
        )
    elif len(activity.gpus) < FEWEST_PEERS:
        gpus = count(len(activity.gpus), "GPU")
        yield _note(f"It has {gpus}: too few peers to tell a straggler, which takes {FEWEST_PEERS}")
    elif not peers:
        yield _note(f"Its GPUs have been idle since {stamp(moment(activity.times[0]))} at least")
    elif peers < FEWEST_PEERS:
        yield _note(f"It uses {count(peers, 'GPU')}: too few peers to tell a straggler")
    elif not len(stragglers.steady_columns(activity)):
        yield _note(
            "Its GPUs have not all worked for ten minutes lately, so they were not compared"
        )
    elif slump := stragglers.find_slump(activity):
        yield _note(
            f"All of its GPUs have done about {round(slump.share, 1):.0%} of their earlier work "
            f"since {stamp(moment(slump.since))}, and none lags behind the others",
            "Ask its owner whether it is evaluating. If not, look at its storage and the network.",
        )
    elif stalls.looks_like_waiting(activity):
        yield _note(
            f"Its {peers:,} GPUs show 100% use, steady power and no tensor work. Waiting looks the "
            "same, and there is no other work to compare with",
            "See whether its log still advances. If not, it has hung.",
        )
    else:
        limits = (
            "" if activity.measure is Signal.TENSOR else ", as far as shows without tensor work"
        )
        yield _note(f"Its {peers:,} GPUs are busy, and none lags behind its peers{limits}")


def slow_link(gpus: GpuSeries) -> Iterator[Observation]:
    """A bad link slows every rank alike. It shows as one node's errors, begun with the slump."""
    activity, stall = gpus.pace
    if stall or not gpus.is_running or not activity.gpus:
        return
    slump = stragglers.find_slump(activity)
    if slump is None or gpus.end.timestamp() - slump.since < _LONG_SLUMP:
        return
    errors = [
        each
        for each in troubles(gpus.around(gpus.end)[1].series)
        if each.is_dated and abs(each.seen - slump.since) <= _TOGETHER
        if (each.series.node, each.series.gpu) not in gpus.others
        if _is_a_bad_link(each, gpus.end.timestamp())
    ]
    if len({each.series.node for each in errors}) == 1:
        first = next(observed(errors[0], gpus.now.timestamp()))
        share = f"{round(slump.share, 1):.0%}"
        text = f"{first.text}. Since then, the whole job has done about {share} of its earlier work"
        advice = f"{_CORDON.format(node=first.node)} Have that link checked."
        yield replace(
            first,
            code="straggler-link",
            meaning=Meaning.SLOW,
            text=text,
            action="inspect",
            advice=advice,
            widespread=None,
        )


def _is_a_bad_link(trouble: Trouble, end: float) -> bool:
    """It went down, and may have come back narrower, or its errors have kept coming."""
    if trouble.signal is Signal.LINK_DOWNED:
        return True
    rate = (trouble.value - (trouble.before or 0)) * 60 / max(end - trouble.seen, 60)
    is_ongoing = end - trouble.last <= _TOGETHER
    return trouble.signal in _LINK_ERRORS and is_ongoing and rate >= _ERRORS_A_MINUTE
