"""The demo fleet and what has happened on it. It is the same at every start."""

from datetime import datetime

from opskit.config import Topology
from opskit.sandbox.control_plane import ControlPlane
from opskit.sandbox.stories import claims, fleet, ghost, incidents, jobs, series, serving
from opskit.support.text import utcnow


def tell_stories(plane: ControlPlane, kubelet_port: int, now: datetime, topology: Topology) -> None:
    admin = plane.admin
    fleet.build(admin, now, kubelet_port, topology)
    incidents.start_the_real_job(admin)
    jobs.run(admin, now)
    admin.create_all([*incidents.told_by_logs(admin, now), *incidents.hung(admin, now)])
    admin.create_all(series.running(admin, now))
    incidents.fail_the_real_job(admin, utcnow().replace(microsecond=0))
    serving.deploy(admin)
    claims.provision(admin, now)
    fleet.settle(admin)
    incidents.await_the_clean_up(admin)  # Or the scheduler's dump would hold those pods too.
    ghost.haunt(plane)
