"""A real control plane that a test fills with what it needs."""

import contextlib
import itertools
import json
import secrets
import socket
import tomllib
from pathlib import Path

import yaml

import opskit
from opskit.errors import ApiError, Conflict, NotFound
from opskit.kube.transport import WEBHOOK_DOWN
from opskit.model.kinds import REBOOT_NODES
from opskit.sandbox import manifests as m
from opskit.sandbox.admin import key_of
from opskit.sandbox.control_plane import CONTEXT
from opskit.sandbox.process import until
from opskit.sandbox.simulated.janitor_webhook import configuration
from opskit.sandbox.stories.claims import claim

ROOT = Path(__file__).parents[2]
LOCKS = "nvsentinel"
RBAC = "rbac.authorization.k8s.io/v1"
_serial = itertools.count()
_PATIENT = dict.fromkeys(
    ("drain", "reboot", "terminate", "gpu_services", "gpu_reset", "reserve", "replacement"), 90
)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value)


class Bed:
    def __init__(self, sandbox, folder):
        self.sandbox, self.admin, self.folder = sandbox, sandbox._admin, folder
        self.namespace = self.new_namespace()
        self._clusters = []

    def new_namespace(self):
        name = f"test-{next(_serial)}"
        self.admin.create({"kind": "Namespace", "metadata": {"name": name}})
        return name

    def config(self, context=(), guards=(), actions=(), sections=(), **timeouts):
        """The sandbox's settings, with no budget and with deadlines that a slow machine meets."""
        settings = tomllib.loads(self.sandbox.config.read_text())
        ours = settings["contexts"][CONTEXT]
        ours["csp"]["token_file"] = str(self.sandbox.folder / ours["csp"]["token_file"])
        ours.update({"route": "csp", **dict(context)})
        settings["guards"] = {"fleet_budget": "100%", "rack_budget": "100%", **dict(guards)}
        settings["timeouts"] |= _PATIENT | {"janitor_pickup": 90, "signal": 90, "lease": 30}
        settings["timeouts"] |= {"soak": 0, "poll": 0.1, **timeouts}
        settings |= {"actions": actions} if actions else {}
        settings |= dict(sections)
        path = self.folder / f"{secrets.token_hex(4)}.toml"
        path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in settings.items()))
        return path

    def kubeconfig(self, user=(), cluster=(), context=()):
        document = json.loads(self.sandbox.kubeconfig.read_text())
        for section, changes in (("user", user), ("cluster", cluster), ("context", context)):
            document[f"{section}s"][0][section].update(changes)
        path = self.folder / f"{secrets.token_hex(4)}.kubeconfig"
        path.write_text(json.dumps(document))
        return path

    def connect(self, kubeconfig=None, writable=None, **settings):
        kubeconfig = kubeconfig or self.sandbox.kubeconfig
        self._clusters.append(
            opskit.connect(kubeconfig, None, writable, config=self.config(**settings))
        )
        return self._clusters[-1]

    def user(self, *roles, only_in="", released=False):
        """The kubeconfig of a new user who has exactly these of the shipped roles."""
        name = f"user-{next(_serial)}"
        path = ROOT / ("tests/fixtures/rbac-1.yaml" if released else "deploy/rbac.yaml")
        path = ROOT / "deploy/recorder.yaml" if "recorder" in roles else path
        for role in yaml.safe_load_all(path.read_text()):
            if not role["kind"].endswith("Role"):
                continue
            if role["metadata"]["name"].partition("-")[2] not in roles or (
                only_in and role["kind"] == "Role"
            ):
                continue
            with contextlib.suppress(Conflict):
                self.admin.create(role)
            space = only_in or role["metadata"].get("namespace", "")
            self.admin.create(
                {
                    "apiVersion": RBAC,
                    "kind": "RoleBinding" if space else "ClusterRoleBinding",
                    "metadata": m.metadata(f"{space}/{name}-{next(_serial)}"),
                    "roleRef": {"kind": role["kind"], "name": role["metadata"]["name"]},
                    "subjects": [{"kind": "User", "name": name}],
                }
            )
            rule = role["rules"][0]
            review = {
                "verb": rule["verbs"][0],
                "resource": rule["resources"][0],
                "namespace": space,
            }
            until(lambda review=review: self._may(name, review), "RBAC to take effect")
        return self.kubeconfig({"as": name}, context={"namespace": only_in})

    def _may(self, user, attributes):
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        body = {"spec": {"user": user, "resourceAttributes": attributes}}
        return json.loads(self.admin.transport.request("POST", path, None, body))["status"][
            "allowed"
        ]

    def node(self, labels=None, gpus=8, annotations=None):
        name = f"node-{next(_serial)}"
        manifest = m.node(name, labels, gpus, kubelet_port=self.sandbox._kubelet_port)
        manifest["metadata"]["annotations"] = annotations
        self.admin.create(manifest)
        until(lambda: not self.get(name)["spec"].get("taints"), "the start-up taint to go")
        return name

    def claimed_node(self, **options):
        node = self.node({"karpenter.sh/nodepool": "h100"}, **options)
        stages = [m.condition(stage, "True") for stage in ("Launched", "Registered", "Initialized")]
        self.admin.create(claim(node, stages))
        return node

    def get(self, node):
        return self.admin.get("Node", node)

    def cordoned(self, node):
        return self.get(node)["spec"].get("unschedulable", False)

    def pod(self, node, gpus=0, *, owned=True, status=None, spec=None, name="", **meta):
        """Running, or with the status given. Its owner is of a kind that recreates nothing."""
        key = f"{self.namespace}/{name or f'pod-{next(_serial)}'}"
        owner = {
            "apiVersion": "example.com/v1",
            "kind": "Run",
            "metadata": {"name": "r", "uid": "r"},
        }
        meta["annotations"] = {m.SCRIPTED: "true", **meta.get("annotations", {})}
        manifest = m.pod(key, node, gpus, spec, ownerReferences=[m.owner(owner)] * owned, **meta)
        self.admin.create(manifest | {"status": status or m.running()})
        return key

    def slow_pod(self, node):
        """Keeps a drain waiting until the returned function is called."""
        key = self.pod(node, finalizers=["example.com/hold"])
        return lambda: self.admin.patch("Pod", key, {"metadata": {"finalizers": None}})

    @contextlib.contextmanager
    def without(self, controller):
        loop = self.sandbox._loop
        before = loop.controllers
        loop.controllers = [each for each in before if type(each).__name__ != controller]
        try:
            yield
        finally:
            loop.controllers = before

    @contextlib.contextmanager
    def janitor_down(self):
        """Its webhook goes with it, so nothing of its kinds can be created or deleted."""
        kind, probe = "ValidatingWebhookConfiguration", {"metadata": {"name": "probe"}}

        def is_down():
            try:
                api.dry_run(REBOOT_NODES, probe | {"spec": {"nodeName": "none"}})
            except ApiError as error:
                return WEBHOOK_DOWN in error.causes

        api = self.sandbox._loop.api
        with socket.socket() as deaf, self.without("Janitor"):
            deaf.bind(("127.0.0.1", 0))
            hook = configuration(deaf.getsockname()[1], self.sandbox._plane.ca)
            self.admin.create(hook | {"metadata": {"name": "down"}})
            try:
                until(is_down)
                yield
            finally:
                self.admin.delete(kind, "down")
                until(lambda: not is_down())

    def budget(self, app, **spec):
        key = key_of(
            self.admin.create(m.budget(f"{self.namespace}/pdb-{next(_serial)}", app, **spec))
        )
        until(
            lambda: self.admin.get("PodDisruptionBudget", key)["status"]["expectedPods"], "the PDB"
        )
        return key

    def movable(self, replicas=1, spare=True, **pod_spec):
        """A node with the pods of a ReplicaSet that Koordinator schedules, and room elsewhere."""
        pool = {"pool": f"pool-{next(_serial)}"}
        node = self.node(pool)
        spec = m.pod_spec(4, schedulerName="koord-scheduler", nodeSelector=pool) | pod_spec
        key = f"{self.namespace}/{pool['pool']}"
        self.admin.create(m.workload("ReplicaSet", key, spec, replicas=replicas))
        until(lambda: self.admin.get("ReplicaSet", key)["status"].get("readyReplicas") == replicas)
        return node, self.node(pool) if spare else None

    def pods_on(self, node):
        pods = self.admin.items("Pod", self.namespace)
        return [pod for pod in pods if pod["spec"].get("nodeName") == node]

    def lease(self, node):
        return self.admin.get("Lease", f"{LOCKS}/{node}")

    def signals(self, node):
        return len(self.sandbox.signals(node))

    def clear(self):
        for cluster in self._clusters:
            cluster.close()
        admin = self.admin
        self._drop_finalizers("NodeClaim")
        for kind in ("TerminateNode", "GPUReset"):
            admin.transport.request("DELETE", admin._path(kind, "/"))
        self._drop_finalizers("Pod", self.namespace)
        here = (
            "Job",
            "DaemonSet",
            "ReplicaSet",
            "PodDisruptionBudget",
            "ConfigMap",
            "Pod",
            "Event",
        )
        scopes = [f"{self.namespace}/"] * len(here) + [f"{LOCKS}/"] * 5 + ["default/"] + ["/"] * 5
        kinds = (*here, "Job", "Pod", "Lease", "ConfigMap", "Event", "Event")
        for kind, scope in zip(
            (*kinds, "RebootNode", "PodMigrationJob", "Reservation", "NodeClaim", "Node"),
            scopes,
            strict=True,
        ):
            body = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
            admin.transport.request("DELETE", admin._path(kind, scope), None, body)

    def _drop_finalizers(self, kind, namespace=""):
        for each in self.admin.items(kind, namespace):
            if each["metadata"].get("finalizers"):
                with contextlib.suppress(NotFound):  # Its controller may have just finished it.
                    self.admin.patch(kind, key_of(each), {"metadata": {"finalizers": None}})
