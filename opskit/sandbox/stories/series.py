"""Stories that only Prometheus can tell: a hang, a straggler and a job that died yesterday."""

from datetime import datetime, timedelta

import numpy as np

from opskit.kube.api import Api
from opskit.model.decoding import Json
from opskit.model.kinds import NODES, PODS
from opskit.sandbox import manifests as m
from opskit.sandbox.admin import Admin
from opskit.sandbox.prometheus import Prometheus
from opskit.sandbox.simulated.exporters import XID, PodLife, Scrapes, Values
from opskit.sandbox.simulated.gpus import Pause, Training, Trouble
from opskit.sandbox.simulated.loop import Loop
from opskit.sandbox.simulated.monitoring import GPUS, Monitoring, Tenant, scrape_gpus
from opskit.sandbox.stories.fleet import REBOOTED, name
from opskit.sandbox.stories.jobs import TRAINING, indexed_job

_HOUR = 3600
_RECENT = 80 * 60
"""Every node has scrapes for this long. Only those of yesterday's job have older ones."""
# Both began when llama-70b had let go of their nodes.
_AGE = timedelta(minutes=18)
_RUNNING = {
    "speech-large": (
        range(28, 32),
        Training(32, 60, trouble=Trouble.STUCK_ON_HOST, ranks=[21], since=360, noise=0.02),
    ),
    "video-gen": (
        range(13, 17),
        Training(32, 60, trouble=Trouble.HOT, ranks=[18], since=300, slower=1.4, noise=0.02),
    ),
}
_CHECKPOINTS = [(Pause.SAVE_ON_RANK_0, 1800 * turn - 600, 200) for turn in range(1, 5)]
_BERT = ("master-0", "worker-0", "worker-1", "worker-2")

_YESTERDAY = "research/vlm-pretrain"
_ITS_NODES = (1, 2, 3, 4)
_LOST_GPU = 6
_WITH_AN_OLD_XID = 4


def running(admin: Admin, now: datetime) -> list[Json]:
    """Rank 21 of speech-large, on gpu-030, is stuck. GPU 2 of gpu-015 slows video-gen."""
    return [
        pod
        for job, (nodes, _) in _RUNNING.items()
        for pod in indexed_job(admin, job, [(n, m.running(now - _AGE), TRAINING) for n in nodes])
    ]


def monitor(loop: Loop, prometheus: Prometheus, now: datetime) -> Monitoring:
    """Store the past, and return what goes on scraping."""
    script: dict[str, tuple[Training, range]] = {}
    end = now.timestamp()
    for job, (nodes, training) in _RUNNING.items():
        script |= _shares([f"research/{job}-{n}" for n in range(len(nodes))], training)
    saving = Training(32, pauses=_CHECKPOINTS, noise=0.02)
    script |= _shares([f"research/bert-finetune-{each}" for each in _BERT], saving)
    prometheus.write(_yesterday(end).series)
    monitoring = Monitoring(loop, prometheus, script)
    api = Api(loop.admin.transport, writable=False)
    earlier = np.arange(end - _RECENT, end - 1500, 60)
    later = np.arange(end - 1500, end + 1, 30)
    monitoring.fill_in(np.concatenate((earlier, later)), api.all(NODES), api.all(PODS))
    return monitoring


def _shares(pods: list[str], training: Training) -> dict[str, tuple[Training, range]]:
    return {pod: (training, range(GPUS * n, GPUS * (n + 1))) for n, pod in enumerate(pods)}


def _yesterday(now: float) -> Scrapes:
    """gpu-003 lost a GPU, and was rebooted. gpu-004's gauge held an older Xid."""
    broke = now - 20 * _HOUR
    began = broke - 5 * _HOUR
    down = broke + 1500
    up = broke + 1800
    near = np.arange(broke - _HOUR, broke + 2400, 30)
    far = np.arange(now - 30 * _HOUR, now - _RECENT, 240)
    times = np.union1d(near, far[(far < near[0]) | (far > near[-1])])
    scrapes = Scrapes(times)
    job = f"{_YESTERDAY}-node-0"
    training = Training(32, pauses=[(Pause.SAVE_ON_RANK_0, 16_000, 200)])
    scrapes.job(
        job, began, broke + 600, ("JobSet", "vlm-pretrain"), (broke + 45, "BackoffLimitExceeded")
    )
    for index, number in enumerate(_ITS_NODES):
        node = name(number)
        is_lost = number == REBOOTED
        # The first to exit is a victim, on the node with the old Xid.
        ended = broke + (40 if number == _WITH_AN_OLD_XID else 70)
        key = f"{job}-{index}-{'bkqz'[index]}7x2m"
        owner = ("Job", job.partition("/")[2])
        scrapes.pod(PodLife(key, node, owner, began, broke + 600, ended, "Error"))
        scrapes.node(node, ~((times >= down) & (times < up) & is_lost))
        boot = np.where((times >= up) & is_lost, up - 90, now - 21 * 24 * _HOUR - 90)
        scrapes.host(node, "node_boot_time_seconds", boot, nodename=node)
        gauges: dict[int, dict[str, Values]] = {}
        if number == _WITH_AN_OLD_XID:  # Until its exporter was restarted.
            held = (times >= now - 29 * _HOUR) & (times < now - 12 * _HOUR)
            gauges[1] = {XID: np.where(held, 48, 0.0)}
        if is_lost:
            gauges[_LOST_GPU] = {XID: np.where((times >= broke) & (times < down), 79, 0.0)}
        ranks = range(GPUS * index, GPUS * (index + 1))
        scrape_gpus(scrapes, node, [Tenant(key, node, began + 20, ended, training, ranks)], gauges)
    return scrapes
