"""doctor fails if, and only if, an action would."""

import contextlib
import json
import re
import warnings

import pytest

import opskit
from opskit.cli.doctor import examine
from opskit.cli.jupyter import RECORDING
from opskit.errors import InvalidInput, OpskitError, StaleDataWarning
from opskit.remediation import CORDON, ActionSpec, Blocker
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.sandbox.simulated.janitor import HABIT
from tests.remediation.test_crashes import prepare
from tests.support.bed import LOCKS, RBAC
from tests.support.objects import as_list
from tests.support.runner import shipped

KINDS = {
    "cordon": ("cordon", {}),
    "drain": ("drain", {}),
    "reboot": ("reboot", {}),
    "terminate": ("terminate", {}),
    "terminate under karpenter": ("terminate", {}),
    "gpu-reset": ("gpu-reset", {"gpus": "all"}),
    "burn-in": ("burn-in", {}),
    "migrate": ("migrate", {}),
}


def needs_a_tool(draft):
    raise FileNotFoundError("bmc-power")


def needs_a_label(draft):
    yield Blocker("no-bmc", f"{draft.node.name} has no BMC.")


BROKEN = ActionSpec("broken", "Broken", (CORDON,), checks=(needs_a_tool,))
PICKY = ActionSpec("picky", "Picky", (CORDON,), checks=(needs_a_label,))


def lines(cluster, result="failed", *kinds, **options):
    table = examine(lambda: cluster, None, kinds, **options)
    return {row.check: row.detail for row in table.itertuples() if row.result == result}


def fails(cluster, kind, node, **options):
    try:
        opskit.plan(cluster, kind, node, reason="x", **options).run()
    except OpskitError:
        return True
    return False


def test_doctor_names_each_fix(run, bed):
    code, out, _ = run("doctor", "--kubeconfig", bed.user())
    assert (code, "Ask for the opskit-reader role" in out, "No provider is set" in out) == (
        0,
        True,
        True,
    )
    code, out, _ = run(
        "doctor", "--kubeconfig", bed.kubeconfig(cluster={"server": "https://127.0.0.1:1"})
    )
    assert (code, "Check the network" in out) == (1, True)


def test_with_the_shipped_roles_every_kind_passes_and_nothing_is_written(bed):
    busy, claimed = bed.node(), bed.claimed_node()
    bed.pod(busy, 8, owned=False)
    cluster = bed.connect(bed.user("reader", "operator"))
    before = set(bed.sandbox.writes())
    table = examine(lambda: cluster, None).set_index("check")
    assert set(table.filter(regex="^act", axis=0)["result"]) == {"ok"}
    assert "failed" not in set(table["result"])
    planned = f"Planned on {busy} by csp and on {claimed} by karpenter."
    assert table["detail"]["act terminate"] == planned
    assert (set(bed.sandbox.writes()) - before, bed.signals(busy)) == (set(), 0)


def test_a_read_only_context_needs_no_right_to_write_and_no_token(bed):
    bed.node()
    csp = {"address": "127.0.0.1:1", "token_file": "none"}
    cluster = bed.connect(bed.user("reader"), False, context={"csp": csp})
    assert lines(cluster) == {}


def stale_token(bed):
    (bed.folder / "token").write_text("stale")
    return {
        "context": {"csp": {"address": bed.connect().settings.csp.address, "token_file": "token"}}
    }


def in_a_namespace_of_its_own(bed):
    return {"context": {"lock_namespace": bed.namespace}}


def under_pod_security(bed):
    strict = {"pod-security.kubernetes.io/enforce": "baseline"}
    bed.admin.patch("Namespace", bed.namespace, {"metadata": {"labels": strict}})
    cluster = bed.connect(**in_a_namespace_of_its_own(bed))
    until(lambda: opskit.plan(cluster, "gpu-reset", cluster.nodes()[0].name, gpus="all").blockers)
    return in_a_namespace_of_its_own(bed)


def with_no_quota_for_leases(bed):
    hard = {"count/leases.coordination.k8s.io": "0"}
    quota = {"spec": {"hard": hard}, "status": {"hard": hard, "used": hard}}
    metadata = m.metadata(f"{bed.namespace}/none")
    with contextlib.suppress(OpskitError):  # Its controller may write the same status first.
        bed.admin.create(
            {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, **quota}
        )
    return in_a_namespace_of_its_own(bed)


def with_a_tripped_breaker(bed):
    metadata = m.metadata(f"{LOCKS}/circuit-breaker")
    bed.admin.create({"kind": "ConfigMap", "metadata": metadata, "data": {"status": "TRIPPED"}})
    return {}


def with_a_damaged_journal(bed):
    metadata = m.metadata(f"{LOCKS}/opskit-x", labels={"opskit.dev/journal": "open"})
    bed.admin.create({"kind": "ConfigMap", "metadata": metadata})
    return {}


def sections(**changes):
    return lambda bed: {"sections": changes}


# By name: the settings that have the flaw, a kind that it stops, and one that it does not.
FLAWS = {
    "does not take the token": (stale_token, "reboot", "cordon"),
    "Cannot reach": (lambda _: {"context": {"csp": {"address": "127.0.0.1:1"}}}, "terminate", None),
    "does not exist": (lambda _: {"context": {"lock_namespace": "nowhere"}}, "cordon", None),
    "quota": (with_no_quota_for_leases, "cordon", None),
    "PodSecurity": (under_pod_security, "gpu-reset", "cordon"),
    "No reset image": (sections(gpu_reset={}), "gpu-reset", "cordon"),
    "gone.yaml": (sections(gpu_reset={"template": "gone.yaml"}), "gpu-reset", "cordon"),
    "burn_in.dcgm.image": (sections(burn_in={"dcgm": {}}), "burn-in", None),
    "approval.kinds": (sections(approval={"kinds": ["rebot"]}), "cordon", None),
    "may ever be taken": (lambda _: {"guards": {"fleet_budget": 0}}, "cordon", None),
    "guards.exclude": (lambda _: {"guards": {"exclude": ["!none"]}}, "cordon", None),
    "is tripped": (with_a_tripped_breaker, "cordon", "uncordon"),
    "damaged": (with_a_damaged_journal, "cordon", None),
    "FileNotFoundError": (lambda _: {"actions": [f"{__name__}:BROKEN"]}, "broken", "cordon"),
}


IN_CI = ("does not take the token", "quota", "No reset image", "may ever be taken")


@pytest.mark.parametrize(
    "said",
    [said if said in IN_CI else pytest.param(said, marks=pytest.mark.soak) for said in FLAWS],
)
def test_a_flaw_fails_doctor_and_the_action_alike(bed, said):
    settings, stopped, spared = FLAWS[said]
    node = bed.node()
    cluster = bed.connect(**settings(bed))
    assert said in " ".join(until(lambda: lines(cluster, "failed", stopped)).values())
    with contextlib.suppress(FileNotFoundError):
        assert fails(cluster, stopped, node, gpus="all" if stopped == "gpu-reset" else None)
    if spared:
        assert (lines(cluster, "failed", spared), fails(cluster, spared, node)) == ({}, False)


def test_no_provider_fails_a_reboot_unless_the_janitor_does_it(bed):
    node = bed.node()

    def connect(route):
        path = bed.folder / f"{route}.toml"
        path.write_text(f'contexts.opskit-sandbox = {{ writable = true, route = "{route}" }}')
        return opskit.connect(bed.sandbox.kubeconfig, config=path)

    with connect("csp") as direct, connect("auto") as by_janitor:
        assert "No provider is set" in lines(direct)["act reboot"]
        assert lines(direct)["act terminate"] == "As for `act reboot`."
        assert fails(direct, "reboot", node)
        assert lines(by_janitor) == {}
        assert list(lines(direct, "failed", "reboot", detach=True)) == ["runner"]


def test_a_janitor_that_is_down_fails_only_those_who_rely_on_it(bed):
    node = bed.node()
    relies, does_not = bed.connect(context={"route": "auto"}), bed.connect()
    with bed.janitor_down():
        assert "webhook does not answer" in lines(relies, "failed", "reboot")["act reboot"]
        assert fails(relies, "reboot", node)
        assert lines(does_not, "failed", "reboot") == {}
        assert "act reboot by janitor" in lines(does_not, "warning", "reboot")


def test_what_is_wrong_with_some_nodes_or_will_pass_fails_nothing(bed):
    bed.node(annotations={HABIT: "excluded"}), bed.node(), bed.node({"spare": "no"})
    settings = {"context": {"route": "auto"}, "actions": [f"{__name__}:PICKY"]}
    cluster = bed.connect(guards={"exclude": ["spare"]}, **settings)
    assert lines(cluster, "failed", "reboot", "picky") == {}
    assert "has no BMC" in lines(cluster, "warning", "picky")["act picky"]
    with pytest.raises(InvalidInput, match="Did you mean 'reboot'"):
        lines(cluster, "failed", "rebot")


def shipped_rights():
    """Each as a rule of one verb on one resource, with the namespace that it is given in."""
    return [
        (role["metadata"].get("namespace", ""), rule | {"resources": [resource], "verbs": [verb]})
        for role in shipped("rbac.yaml")
        for rule in role["rules"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    ]


def name_of(right):
    _, rule = right
    return " ".join((*rule["verbs"], *rule["resources"], *rule.get("resourceNames", ())))


def connect_without(bed, taken, **settings):
    name = f"lacks-{bed.new_namespace()}"
    marker = {"apiGroups": [""], "resources": ["podtemplates"]}
    for kind, namespace, verb in (("ClusterRole", "", "get"), ("Role", LOCKS, "list")):
        rules = [
            r for space, r in shipped_rights() if space == namespace and (space, r) not in taken
        ]
        common = {"apiVersion": RBAC, "metadata": m.metadata(f"{namespace}/{name}")}
        bed.admin.create(common | {"kind": kind, "rules": [*rules, marker | {"verbs": [verb]}]})
        binding = {
            "roleRef": {"kind": kind, "name": name},
            "subjects": [{"kind": "User", "name": name}],
        }
        bed.admin.create(common | binding | {"kind": f"{kind}Binding"})
        asked = {"verb": verb, "resource": "podtemplates", "namespace": namespace}
        until(lambda asked=asked: bed._may(name, asked), "RBAC to take effect")
    return bed.connect(bed.kubeconfig({"as": name}), **settings)


@pytest.mark.parametrize(
    ("right", "kind"),
    [
        ("create pods/eviction", "drain"),
        ("list poddisruptionbudgets", "drain"),
        ("update configmaps/finalizers", "cordon"),
    ],
)
def test_a_missing_right_fails_doctor_though_its_sample_is_idle(bed, right, kind):
    node = bed.node()
    cluster = connect_without(bed, [each for each in shipped_rights() if name_of(each) == right])
    assert lines(cluster, "failed", kind)
    bed.pod(node, 8)
    assert fails(cluster, kind, node)


@pytest.mark.soak
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("route", ["csp", "janitor"])
def test_of_every_shipped_right_doctor_misses_exactly_those_that_an_action_needs(bed, route):
    def some_action_fails(cluster):
        """Plans come first, since they are quick."""
        for case, (kind, options) in KINDS.items():
            with contextlib.suppress(OpskitError):
                if not opskit.plan(cluster, kind, nodes[case], **options).blockers:
                    continue
            return True
        return any(fails(cluster, k, nodes[case], **o) for case, (k, o) in KINDS.items())

    warnings.simplefilter("ignore", StaleDataWarning)
    settings = {"context": {"route": route}}
    nodes = {case: prepare(bed, case) for case in KINDS}
    bed.node(), bed.claimed_node()
    spare = []
    for right in shipped_rights():
        with connect_without(bed, [right], **settings) as cluster:
            if failed := lines(cluster):
                assert some_action_fails(cluster), (name_of(right), failed)
            else:
                spare.append(right)
    assert 20 < len(spare) < len(shipped_rights()) - 20
    cluster = connect_without(bed, spare, **settings)
    assert lines(cluster) == {}
    for case, (kind, options) in KINDS.items():
        opskit.plan(cluster, kind, nodes[case], reason="x", **options).run()


@pytest.mark.parametrize(
    ("text", "check"),
    [
        ("rule = 1", "settings"),
        ("[guards", "settings"),
        ('rules = ["gone.yaml"]', "rules"),
        ('evidence.signatures = ["gone.yaml"]', "signatures"),
        ('evidence.sources = ["json:gone"]', "sources"),
        ('evidence.detectors = ["json:__name__"]', "detectors"),
    ],
)
def test_a_mistake_in_the_settings_is_called_that(run, tmp_path, monkeypatch, text, check):
    (tmp_path / "opskit.toml").write_text(text)
    (tmp_path / "dump.json").write_text(json.dumps(as_list(m.node("n1"))))
    monkeypatch.setenv("OPSKIT_CONFIG", str(tmp_path / "opskit.toml"))
    code, out, _ = run("doctor", "--from", tmp_path / "dump.json", "-o", "json")
    failed = [row["check"] for row in json.loads(out) if row["result"] == "failed"]
    assert (code, failed) == (1, [check])


def test_the_command_tries_only_the_kinds_that_it_is_given(run, bed, host, monkeypatch):
    code, out, _ = run("doctor", "--action", "cordon")
    assert (code, re.findall(r"^act \S+", out, re.MULTILINE)) == (0, ["act cordon"])
    monkeypatch.setenv("OPSKIT_CONFIG", str(bed.config(context={"writable": False})))
    assert (run("doctor")[0], run("doctor", "--action", "cordon")[0]) == (0, 1)


def test_it_says_when_the_folders_own_settings_are_not_read(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "opskit.toml").touch()
    assert "in this folder is not read" in run("doctor", "--from", RECORDING)[1]
    monkeypatch.delenv("OPSKIT_CONFIG")
    assert "not read" not in run("doctor", "--from", RECORDING)[1]


@pytest.mark.parametrize(
    ("text", "says"),
    [("signatures = []", "under `evidence`"), ("[guards]\nactions = []", "at the top of the file")],
)
def test_a_key_in_the_wrong_place_is_shown_its_own(run, tmp_path, text, says):
    (tmp_path / ".empty.toml").write_text(text)
    assert says in run("doctor", "--from", RECORDING)[1]
