"""The demo fleet and what has happened on it. It is the same at every start."""

from opskit.sandbox.control_plane import ControlPlane
from opskit.sandbox.stories import claims, fleet, ghost, jobs, serving
from opskit.support.text import utcnow


def tell_stories(plane: ControlPlane, kubelet_port: int) -> None:
    admin, now = plane.admin, utcnow().replace(microsecond=0)
    fleet.build(admin, now, kubelet_port)
    jobs.run(admin, now)
    serving.deploy(admin)
    claims.provision(admin, now)
    fleet.settle(admin)
    ghost.haunt(plane)
