"""Which pods make up a job, and on which nodes they ran."""

from opskit.discovery.lookup import live_nodes, placed_nodes
from opskit.discovery.matches import Match, search
from opskit.discovery.mentions import locate
from opskit.discovery.tables import jobs, jobs_on, placement

__all__ = [
    "Match",
    "jobs",
    "jobs_on",
    "live_nodes",
    "locate",
    "placed_nodes",
    "placement",
    "search",
]
