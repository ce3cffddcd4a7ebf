"""What a cluster's exporters have said, in a real Prometheus. Times are in seconds from now."""

import secrets
import time
from dataclasses import replace

import numpy as np

import opskit
from opskit.metrics.series import moment
from opskit.sandbox import manifests as m
from opskit.sandbox.simulated.exporters import XID, PodLife, Scrapes, Site
from opskit.sandbox.simulated.gpus import Training
from opskit.sandbox.simulated.monitoring import Tenant, scrape_gpus

MINUTE, HOUR, DAY = 60, 3600, 86400
DIED = -20 * HOUR
INDEX = "batch.kubernetes.io/job-completion-index"


class Past:
    def __init__(self, bed, prometheus):
        self.bed, self.prometheus = bed, prometheus
        self.now = float(int(time.time()))
        self.label = {"cluster": secrets.token_hex(4)}
        self.namespace = bed.namespace
        self.settings = {
            "url": prometheus.url,
            "ca_file": str(prometheus.ca),
            "headers": {"Authorization": prometheus.login},
            "matchers": self.label,
        }
        self.scrape()

    def scrape(self, *spans, **site):
        """Each span is a start, an end and an interval. By default, around `DIED` and lately."""
        spans = spans or [(-30 * HOUR, 0, 1800), (DIED - HOUR, DIED + HOUR, 60), (-HOUR, 0, 60)]
        ages = np.unique(np.concatenate([np.arange(a, b + 1, step) for a, b, step in spans]))
        self.ages = ages
        self.scrapes = Scrapes(self.now + ages, Site(**{"external_labels": self.label} | site))
        return self

    def steps(self, *changes, first=0.0):
        """A value for each scrape, from pairs of a time and the value from then on."""
        values = np.full(len(self.ages), float(first))
        for since, value in changes:
            values[self.ages >= since] = value
        return values

    def xid(self, *changes, first=0.0):
        return {XID: self.steps(*changes, first=first)}

    def pod(self, name, node, owner=("Job", "train"), created=DIED - 5 * HOUR, **life):
        times = {"created": created, "gone": DIED + 600} | life
        for key in ("created", "gone", "ended", "deleted"):
            times |= {key: self.now + times[key]} if key in times else {}
        made = PodLife(f"{self.namespace}/{name}", node, owner, **times)
        self.scrapes.pod(made)
        return made

    def gpus(self, node, *pods, more=None, training=None, first_rank=0):
        """`more` has other metrics by GPU."""
        tenants = (
            Tenant(
                pod.key,
                node,
                pod.created + 20,
                min(pod.ended, pod.gone),
                training or Training(8),
                range(first_rank, first_rank + pod.gpus),
            )
            for pod in pods
        )
        scrape_gpus(self.scrapes, node, tenants, more)

    def died(self, nodes, more=None, job="train", training=None, **life):
        """A job whose pods all failed, the first node's first. `more` is by pod and GPU."""
        for index, node in enumerate(nodes):
            own = {"ended": DIED + 20 * bool(index), "reason": "Error"} | life
            pod = self.pod(f"{job}-{index}-bcdfg", node, ("Job", job), **own)
            extra = {gpu: each for (place, gpu), each in (more or {}).items() if place == index}
            self.gpus(
                node, pod, more=extra, training=training, first_rank=8 * index * bool(training)
            )
            self.scrapes.node(node)

    def running(self, training, age=HOUR, more=None, job="train", labels=None, status=None):
        """A job whose pods are in the cluster. Returns its nodes."""
        nodes = [self.bed.node() for _ in range(-(-training.gpus // 8))]
        for index, node in enumerate(nodes):
            gpus, name = min(training.gpus, 8), f"{job}-{index}"
            marks = labels or {"job-name": job, INDEX: str(index)}
            state = m.running(moment(self.now - age)) | (status or {})
            key = self.bed.pod(node, gpus, name=name, labels=marks, status=state)
            life = PodLife(key, node, ("Job", job), self.now - age - 20, gpus=gpus)
            extra = {gpu: each for (place, gpu), each in (more or {}).items() if place == index}
            self.gpus(node, life, more=extra, training=training, first_rank=8 * index)
        return nodes

    def another_cluster(self):
        """The same store, for series that the settings' matchers must keep out."""
        site = replace(self.scrapes.site, external_labels={"cluster": secrets.token_hex(4)})
        self.flush()
        self.scrapes = Scrapes(self.scrapes.times, site)

    def flush(self):
        self.prometheus.write(self.scrapes.series)
        self.scrapes.series.clear()

    def connect(self, **settings):
        self.flush()
        return self.bed.connect(context={"prometheus": self.settings | settings})

    def why(self, job="train", **options):
        return opskit.investigate(self.connect(), self.namespace, job, **options)
