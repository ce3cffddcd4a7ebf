import itertools
import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from opskit.kube.api import Api
from opskit.model.kinds import PODS
from opskit.sandbox import manifests as m
from tests.support.bed import ROOT
from tests.support.objects import at

word = st.from_regex(r"[a-z][a-z0-9]{0,6}", fullmatch=True)
text = st.text(st.characters(exclude_categories=["Cs"]), max_size=12)
moment = st.integers(-(10**8), 10**8).map(lambda seconds: m.at(at(seconds)))


def maybe(required=(), **optional):
    return st.fixed_dictionaries(dict(required), optional=optional)


def few(strategy, **options):
    return st.lists(strategy, max_size=3, **options)


limits = maybe(
    cpu=st.sampled_from(["1.5", "250m"]),
    memory=st.sampled_from(["1.5Gi", "1e9"]),
    **{m.GPU: st.integers(0, 8)},
)
port = maybe(
    {"containerPort": st.just(80)},
    hostPort=st.integers(1, 65535),
    protocol=st.just("UDP"),
    hostIP=st.just("10.0.0.2"),
)
requirement = maybe({"key": word, "operator": st.just("In"), "values": few(word, min_size=1)})
terms = few(maybe({"matchExpressions": few(requirement, min_size=1)}), min_size=1)
selector = maybe(matchLabels=st.dictionaries(word, word), matchExpressions=few(requirement))
pod_term = maybe(
    {"topologyKey": word}, labelSelector=selector, namespaces=few(word), namespaceSelector=selector
)
pod_affinity = maybe(requiredDuringSchedulingIgnoredDuringExecution=few(pod_term))
spread = maybe(
    {
        "maxSkew": st.integers(1, 3),
        "topologyKey": word,
        "whenUnsatisfiable": st.just("DoNotSchedule"),
        "labelSelector": selector,
    },
    minDomains=st.integers(1, 3),
    nodeAffinityPolicy=st.just("Ignore"),
    nodeTaintsPolicy=st.just("Honor"),
    matchLabelKeys=st.just(["example.com/run"]),
)
state = st.one_of(
    maybe({"waiting": maybe(reason=word)}),
    maybe({"running": maybe(startedAt=moment)}),
    maybe(
        {
            "terminated": maybe(
                {"exitCode": st.integers(-1, 255)}, reason=word, startedAt=moment, finishedAt=moment
            )
        }
    ),
)
pods = maybe(
    {
        "metadata": maybe(
            labels=st.dictionaries(word, word | st.just(""), max_size=3),
            annotations=st.dictionaries(word | st.just("my/token"), text, max_size=3),
            ownerReferences=st.lists(
                maybe(
                    dict.fromkeys(("kind", "name", "uid"), word)
                    | {"apiVersion": st.just("example.com/v1")},
                    controller=st.booleans(),
                    blockOwnerDeletion=st.booleans(),
                ),
                max_size=1,
            ),
        ),
        "spec": maybe(
            {"limits": limits, "ports": few(port, unique_by=lambda each: each.get("hostPort"))},
            resources=maybe(limits=st.just({"cpu": "4", "memory": "8Gi"})),
            initContainers=st.sampled_from([{}, {"restartPolicy": "Always"}]).map(
                lambda extra: [{"name": "init", "image": "i", **extra}]
            ),
            volumes=few(
                maybe({"name": word, "emptyDir": maybe(medium=st.just("Memory"))})
                | maybe({"name": word, "hostPath": st.just({"path": "/x"})}),
                unique_by=lambda volume: volume["name"],
            ),
            nodeSelector=st.dictionaries(word, word, max_size=2),
            tolerations=few(maybe({"key": word}, value=word, effect=st.just("NoSchedule"))),
            affinity=maybe(
                nodeAffinity=maybe(
                    requiredDuringSchedulingIgnoredDuringExecution=maybe(
                        {"nodeSelectorTerms": terms}
                    )
                ),
                podAffinity=pod_affinity,
                podAntiAffinity=pod_affinity,
            ),
            topologySpreadConstraints=st.lists(spread, max_size=1),
            terminationGracePeriodSeconds=st.integers(0, 7200),
            schedulingGates=few(maybe({"name": word}), unique_by=str),
        ),
        "status": maybe(
            phase=st.sampled_from(["Pending", "Running", "Failed"]),
            reason=word,
            message=text,
            podIP=st.just("10.0.0.1"),
            startTime=moment,
            nominatedNodeName=word,
            conditions=few(
                maybe(
                    {"type": word, "status": word},
                    reason=word,
                    message=text,
                    lastTransitionTime=moment,
                )
            ),
            containerStatuses=st.lists(
                maybe(
                    {"name": st.just("main"), "state": state},
                    lastState=state,
                    restartCount=st.integers(0, 9),
                ),
                max_size=1,
            ),
        ),
    }
)


def test_protobuf_and_json_give_equal_records(bed):
    transport, serial = bed.connect()._api.transport, itertools.count()
    fast, plain = (Api(transport, writable=False, use_protobuf=choice) for choice in (True, False))

    @settings(max_examples=120)
    @given(pods)
    def check(pod):
        name, spec = f"p{next(serial)}", dict(pod["spec"], schedulerName="nobody")
        main = {"name": "main", "image": "i", "ports": spec.pop("ports")}
        spec["containers"] = [main | {"resources": {"limits": spec.pop("limits")}}]
        made = m.pod(f"{bed.namespace}/{name}", spec=spec, **pod["metadata"])
        bed.admin.create(made | {"status": pod["status"]})
        one, other = (
            api.listing(PODS, bed.namespace, {"metadata.name": name}).items for api in (fast, plain)
        )
        assert len(one) == 1
        assert one == other

    check()
    assert transport.request("GET", fast.path(PODS), accept=fast._accept(PODS)).startswith(b"k8s\0")


def test_generated_code_is_current(tmp_path):
    """By its schema alone, since it is made by an older generator than the one that is here."""

    def schema(path):
        return next(line for line in path.read_text().splitlines() if "AddSerializedFile" in line)

    protos = [str(path.relative_to(ROOT)) for path in ROOT.glob("protos/**/*.proto")]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-Iprotos", f"--python_out={tmp_path}"]
    subprocess.run([*protoc, *protos], cwd=ROOT, check=True)
    made = list(tmp_path.rglob("*_pb2.py"))
    assert len(made) == len(protos) > 0
    for path in made:
        assert schema(path) == schema(ROOT / path.relative_to(tmp_path)), "Run `make protos`"
