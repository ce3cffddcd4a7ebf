"""Does a cache match the cluster? For a scheduler's cache, and for opskit's own."""

from opskit.cachedebug.caches import Cache, OwnCache, SchedulerLog
from opskit.cachedebug.comparer import Mismatch, compare_nodes, compare_pods
from opskit.cachedebug.debugger import CacheDebugger
from opskit.cachedebug.dump_parser import parse_dump, parse_dumps
from opskit.cachedebug.dumps import CachedNode, CachedPod, Dump
from opskit.cachedebug.pending import Pending, explain_pending

__all__ = [
    "Cache",
    "CacheDebugger",
    "CachedNode",
    "CachedPod",
    "Dump",
    "Mismatch",
    "OwnCache",
    "Pending",
    "SchedulerLog",
    "compare_nodes",
    "compare_pods",
    "explain_pending",
    "parse_dump",
    "parse_dumps",
]
