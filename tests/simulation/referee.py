"""Judges a run by what the server and the provider saw, and never by the engine's own word."""

import contextlib
import json
import re
from collections import Counter

LOCKS = "nvsentinel"
PLUGIN = "nvidia.com/gpu.deploy.device-plugin"
LEDGER = "opskit-admitted"
_REQUESTS = ("rebootnodes", "terminatenodes", "gpuresets")
_ID = re.compile(r"opskit-[a-z-]+?-[0-9a-f]{10}")
_TAINT = "rollout.opskit.dev/"
_LEFT_OUT = {"completionTime": None, "signal": None, "evicted": {}}
_LEFT_OUT |= dict.fromkeys(("runner", "message", "rollout"), "")


def _record(found):
    text = (found or {}).get("data", {}).get("record.json")
    if not text:
        return None
    parts = {
        key: json.loads(found["data"].get(f"{key}.json", "{}")) for key in ("policy", "details")
    }
    approver = found["metadata"].get("annotations", {}).get("opskit.dev/approved-by")
    return _LEFT_OUT | json.loads(text) | parts | {"approver": approver}


def _action_in(name):
    found = _ID.match(name)
    return found and found[0]


def _steering(taints):
    """The ids of the rollouts whose taint is among them."""
    return {t["key"].removeprefix(_TAINT) for t in taints or () if t["key"].startswith(_TAINT)}


def _is_open(record):
    return record["completionTime"] is None


def _has_begun(record, name):
    return any(step["name"] == name and "started" in step for step in record["steps"])


def _marks(node):
    """The ids of the actions whose cordon it has."""
    text = node["metadata"].get("annotations", {}).get("opskit.dev/cordon")
    if not (text and node["spec"].get("unschedulable")):
        return []
    mark = json.loads(text)
    return [each["action"] for each in mark.get("each") or [mark]]


def _is_down(node):
    ready = next(each for each in node["status"]["conditions"] if each["type"] == "Ready")
    return node["spec"].get("unschedulable") or ready["status"] != "True"


def _names_a_cordon(record):
    return "is cordoned" in record["message"] or record["message"].startswith("Cordoned.")


class Referee:
    def __init__(self, server, scheduler, budget, lease):
        self.breaches, self.seen, self.signals = [], Counter(), Counter()
        self.journals, self.rollouts = {}, {}
        self.story = []
        """When each action ended, and how."""
        self._server, self._scheduler, self.budget, self._lease = server, scheduler, budget, lease
        self._actor = None
        self._last_write = {}
        """By action: the process that its record names as its runner, and when that last wrote."""
        self._admitted, self._last_down, self._created = set(), {}, {}
        self._serving, self._evicted = {}, {}
        self._late = {}
        """By name, who created an object after losing its action, and so may delete it."""
        self._marked, self._lifted_by = set(), {}
        self.needs_approval = lambda record: False
        """The site's rule."""
        self.most_out = 0
        server.listeners.append(self._changed)

    def saw(self, what):
        self.seen[what] += 1

    def require(self, holds, promise, detail=""):
        if not holds:
            self.breaches.append(f"{promise}, at {self._scheduler.now:.1f} s. {detail}")

    @contextlib.contextmanager
    def acting(self, process):
        self._actor = process
        try:
            yield
        finally:
            self._actor = None

    def write_begins(self, process, request):
        name = request.name or request.body["metadata"]["name"]
        if request.plural == "configmaps" and name != LEDGER:
            return  # A record is guarded by its own compare-and-swap.
        if request.plural == "leases" and request.method == "DELETE" and self._is_free(request):
            return
        if request.method == "DELETE" and self._late.get(name) is process:
            return
        if request.plural == "nodes" and "taints" in request.body.get("spec", {}):
            return  # Only a preference. What is left of them is judged at the end.
        action = self._fenced(process, self._node_of(request, name), f"{request.method} {name}")
        if request.plural != "events" and request.method != "DELETE":
            self._is_approved(action, f"{request.method} {name}")
        if request.subresource == "eviction":
            pod = self._server.get("pods", name, request.namespace) or {"metadata": {}}
            waits = action and self.journals[action]["policy"].get("jobs") == "wait"
            is_a_job = "job-name" in pod["metadata"].get("labels", {})
            self.require(not (waits and is_a_job), "A job was evicted, and not waited for", name)
            self._serving[process, request.body["deleteOptions"]["preconditions"]["uid"]] = action

    def signal_begins(self, process, node):
        action = self._fenced(process, node, "a signal")
        self.require(action and self.journals[action]["signal"], "A signal without its intent")
        self._is_approved(action, "a signal")
        self._signalled(action)

    def _is_approved(self, action, what):
        journal = self.journals.get(action)
        request = journal and self.rollouts.get(journal["rollout"], journal)
        if request and self.needs_approval(request):
            approver = request["approver"]
            self.require(
                approver not in (None, request["user"]), "No approval", f"{action}: {what}"
            )

    def _signalled(self, action):
        self.signals[action] += 1
        self.require(self.signals[action] == 1, "A second signal", action)

    def _fenced(self, process, node, what):
        """The action for which this process may now write."""
        fresh = [
            id
            for id, (runner, when) in self._last_write.items()
            if runner is process and self._scheduler.now - when < self._lease
            if id in self.journals and node in ("", *self._nodes_of(self.journals[id]))
        ]
        self.require(fresh, "A write begun without a fresh fence", f"{process.name}: {what}")
        return fresh[-1] if fresh else None

    def _nodes_of(self, journal):
        return journal["node"]["name"], journal["policy"].get("peer", "")

    def _node_of(self, request, name):
        if request.plural in ("nodes", "leases"):
            return name
        pod = self._server.get("pods", name, request.namespace)
        journal = self.journals.get(_action_in(name))
        return pod["spec"]["nodeName"] if pod else journal["node"]["name"] if journal else ""

    def _has_lost(self, process, name):
        """The action that an object is named for has another runner, or none."""
        id = _action_in(name)
        return id in self.journals and self._last_write.get(id, (None,))[0] is not process

    def _is_free(self, request):
        """Anyone may delete the Lease of an action that has ended, or has begun to release it."""
        lease = self._server.get("leases", request.name, LOCKS)
        if not lease or lease["metadata"]["uid"] != request.body["preconditions"]["uid"]:
            return True
        owner = self.journals.get(lease["metadata"]["ownerReferences"][0]["name"])
        return owner is not None and (not _is_open(owner) or _has_begun(owner, "unlock"))

    def _changed(self, plural, old, new):
        name = (new or old)["metadata"]["name"]
        if old is None and self._actor and self._has_lost(self._actor, name):
            self._late[name] = self._actor
        if plural == "nodes":
            (self._marked.add if new and _marks(new) else self._marked.discard)(name)
            if old and new and old["spec"].get("unschedulable") != new["spec"].get("unschedulable"):
                self._lifted_by[name] = self._actor
        if plural == "nodes" and any(each and _is_down(each) for each in (old, new)):
            self._last_down[name] = self._scheduler.now
        elif plural == "configmaps" and name == LEDGER:
            for id in new["data"].keys() - self._admitted:
                self._admit(id)
        elif plural == "configmaps":
            self._stored(name, _record(old), _record(new))
        elif plural in (*_REQUESTS, "jobs") and old is None and self._actor:
            if name == _action_in(name):  # A burn-in is no signal.
                self._signalled(name)
        elif plural == "pods" and old and self._actor:
            action = self._serving.get((self._actor, old["metadata"]["uid"]))
            self._evicted.setdefault(action, set()).add(old["metadata"]["uid"])

    def _stored(self, id, old, new):
        if new is None:
            self.journals.pop(id, None)
            self._admitted.discard(id)
            return
        if "nodes" in new:
            self.rollouts[id] = new
            self.saw(f"rollout {new['state']}")
            return
        self.journals[id] = new
        self._created.setdefault(id, self._scheduler.now)
        self.require(old is None or _is_open(old), "An ended journal was changed", id)
        claimed = old is None or old["runner"] != new["runner"]
        if not (new["runner"] and _is_open(new)):
            self._last_write.pop(id, None)
        elif claimed or self._last_write[id][0] is self._actor:
            self._last_write[id] = self._actor, self._scheduler.now
        if old and old["runner"] and new["runner"] and claimed:
            self.saw("takeover")
        if not _is_open(new):
            self._admitted.discard(id)
            self._ended(new)

    def _admit(self, id):
        if id not in self.journals or not _is_open(self.journals[id]):
            return
        journal = self.journals[id]
        name = journal["node"]["name"]
        others = [self.journals[each] for each in self._admitted if _is_open(self.journals[each])]
        out = {each["node"]["name"] for each in others}
        self.require(name not in out, "Two actions on one node", name)
        self._admitted.add(id)
        node = self._server.get("nodes", name)
        was_down = self._last_down.get(name, -1) >= self._created[id]
        if node and not (was_down or _is_down(node) or journal["kind"] == "uncordon"):
            out = {other for other in out | self._marked if self._server.get("nodes", other)}
            self.most_out = max(self.most_out, len(out) + 1)
            self.require(len(out) < self.budget, "A breached budget", f"{id} beside {out}")

    def _ended(self, journal):
        id, kind, planned = journal["id"], journal["kind"], journal["node"]
        self.saw(f"{kind} {journal['options'].get('route', '')} {journal['state']}")
        self.story.append((self._scheduler.now, id, journal["state"], journal["message"]))
        self.require("Unexpected" not in journal["message"], "A bug", journal["message"])
        unrecorded = self._evicted.get(id, set()) - journal["evicted"].keys()
        self.require(not unrecorded, "An eviction that the ending leaves out", journal["message"])
        node = self._server.get("nodes", planned["name"])
        same = node and node["metadata"]["uid"] == planned["uid"]
        if journal["state"] == "succeeded" and kind == "reboot" and same:
            rebooted = node["status"]["nodeInfo"]["bootID"] != planned["bootId"]
            self.require(rebooted, "A success without its proof", id)
        if journal["state"] == "succeeded" and journal["policy"].get("burnIn"):
            job = self._server.get("jobs", f"{id}-burn-in", LOCKS) or {}
            ends = [each["type"] for each in job.get("status", {}).get("conditions", ())]
            self.require(ends == ["Complete"], "A success without its burn-in", id)
        if journal["details"].get("burnIn", {}).get("result", "passed") != "passed" and same:
            self.saw("failed burn-in")
            lifted = self._lifted_by.get(planned["name"]) is not None and not _is_down(node)
            self.require(not lifted, "A failed burn-in lost its cordon", id)
        if journal["state"] == "succeeded" and kind == "terminate":
            self.require(not same, "A success without its proof", id)

    def open_records(self):
        return [id for id, each in (self.rollouts | self.journals).items() if _is_open(each)]

    def judge_the_end(self):
        """Once every action has ended, and the controllers have settled."""
        self.require(not self.open_records(), "An action that cannot be ended", self.open_records())
        for lease in self._server.all("leases"):
            owner = lease["metadata"]["ownerReferences"][0]
            self.require(owner["kind"] != "ConfigMap", "A stranded lock", owner["name"])
        for node in self._server.all("nodes"):
            self._judge_node(node)
        for plural in (*_REQUESTS, "jobs", "reservations", "podmigrationjobs"):
            for each in self._server.all(plural):
                self._judge_leftover(each)

    def _judge_node(self, node):
        name = node["metadata"]["name"]
        for id in _steering(node["spec"].get("taints")):
            self.require(_TAINT + id in self.rollouts[id]["message"], "A taint is left", name)
        for id in _marks(node):
            journal = self.journals.get(id)
            self.require(journal and _names_a_cordon(journal), "An unnamed cordon", journal)
            if rollout := self.rollouts.get(journal and journal["rollout"]):
                named = name in rollout["message"].partition("Left cordoned")[2]
                self.require(named or journal["node"].get("cordoned"), "An unnamed cordon", rollout)
        if node["metadata"]["labels"].get(PLUGIN) == "false":
            said = (j["message"] for j in self.journals.values() if j["node"]["name"] == name)
            self.require(any("Left for you" in each for each in said), "Services left off", name)

    def _judge_leftover(self, found):
        name, status = found["metadata"]["name"], found.get("status", {})
        ended = status.get("completionTime") or status.get("phase") in ("Succeeded", "Failed")
        ended = ended or (found["kind"] == "Job" and status)
        if (journal := self.journals.get(_action_in(name))) and not ended:
            self.require(name in journal["message"], "Something is armed unseen", name)
