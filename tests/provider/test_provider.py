"""The client, the server and its backends, over real sockets."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import boto3
import grpc
import pytest
import trustme
from botocore import exceptions as aws
from moto.server import ThreadedMotoServer

from opskit.csp import CspClient, CspError
from opskit.errors import InvalidInput
from opskit.provider.aws import Aws
from opskit.provider.server import Failure, Server
from opskit.provider.settings import serve
from opskit.sandbox import manifests as m
from opskit.testing import mock_csp
from tests.support.bed import toml
from tests.support.nvsentinel import nvsentinel_provider

CODE = grpc.StatusCode


def test_a_mock_ends_without_a_word_from_grpc(capfd):
    """Such a line is red in a notebook, and fails it under nbval. It came once in a dozen."""
    for _ in range(200):
        with mock_csp() as (_, client):
            client.reboot("n1")
    assert capfd.readouterr().err == ""


def test_the_wire_format_is_nvsentinels():
    with mock_csp() as (mock, _), grpc.insecure_channel(mock.address) as channel:
        mock.reboot_succeeds("id")
        service = "/nvidia.nvsentinel.janitor.v1alpha1.CSPProviderService"
        assert (
            channel.unary_unary(f"{service}/SendRebootSignal")(b"\n\x02n1\x12\x01c\x18\x05")
            == b"\n\x02id"
        )
        assert channel.unary_unary(f"{service}/IsNodeReady")(b"\n\x02n2\x12\x02id") == b"\x08\x01"
        channel.unary_unary(f"{service}/SendTerminateSignal")(b"\n\x02n3")
        assert [node for _, node in mock.calls] == ["n1", "n2", "n3"]


def code_of(call, *arguments):
    with pytest.raises(CspError) as caught:
        call(*arguments)
    return caught.value.code, caught.value.refused


def test_the_mock_changes_its_behaviour_at_run_time():
    with mock_csp() as (mock, client):
        mock.all_fail()
        assert (
            code_of(client.reboot, "n")
            == code_of(client.is_node_ready, "n", "")
            == (CODE.INTERNAL, False)
        )
        mock.terminate_succeeds("t-1")
        mock.reboot_fails(CODE.NOT_FOUND)
        mock.node_ready(False)
        assert (client.terminate("n"), client.is_node_ready("n", "")) == ("t-1", False)
        assert code_of(client.reboot, "n") == (CODE.NOT_FOUND, True)
        mock.terminate_fails(CODE.INTERNAL, "not implemented")
        mock.node_ready_fails(CODE.UNAVAILABLE)
        assert code_of(client.terminate, "n") == (CODE.INTERNAL, True)
        assert code_of(client.is_node_ready, "n", "")[0] == CODE.UNAVAILABLE
        mock.all_succeed()
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(client.reboot, ["n"] * 50)) == {"mock-reboot"}
        assert len(mock.calls) == 57


class Backend:
    def preflight(self, verb, node, uid):
        pass

    def reboot(self, node, uid):
        return "ok"


def test_tls_with_a_name_override_and_a_token_that_is_read_again(tmp_path):
    authority, name = trustme.CA(), "janitor-provider.nvsentinel.svc"
    authority.cert_pem.write_to_path(ca := str(tmp_path / "ca"))
    authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(
        pem := str(tmp_path / "pem")
    )
    (tmp_path / "theirs").write_text("new")
    (token := tmp_path / "ours").write_text("old")
    server = Server(Backend(), cert_file=pem, key_file=pem, token_file=str(tmp_path / "theirs"))
    with CspClient(server.address, ca_file=ca, server_name=name, token_file=str(token)) as client:
        assert code_of(client.reboot, "n") == (CODE.UNAUTHENTICATED, True)
        with pytest.raises(CspError, match=f"does not take the token.*{token}"):
            client.check()
        token.write_text("new\r\n", "utf-16")  # As PowerShell saves it.
        client.check()
        assert client.reboot("n") == "ok"
    with CspClient(server.address, ca_file=ca) as nameless:
        assert code_of(nameless.check) == (CODE.UNAVAILABLE, True)
    server.stop()


def test_nothing_goes_off_loopback_unprotected():
    with pytest.raises(InvalidInput, match="could reboot machines"):
        Server(Backend(), "0.0.0.0:0")
    with pytest.raises(InvalidInput, match="in plaintext"):
        CspClient("provider.invalid:1", tls=False, token_file="t")


def started(bed, **backend):
    (path := bed.folder / "provider.toml").write_text(
        'listen = "127.0.0.1:0"\n'
        + "".join(f"{name} = {toml(value)}" for name, value in backend.items())
    )
    return path


def test_the_command_backend_from_the_command_line(bed, tmp_path):
    good, option = (
        bed.node(annotations={"bmc": "10.0.0.5"}),
        bed.node(annotations={"bmc": "-oEvil; id"}),
    )
    script = f"import sys, json; json.dump(sys.argv[1:], open({str(tmp_path / 'ran')!r}, 'w'))"
    settings = started(
        bed,
        command={
            "reboot": [sys.executable, "-c", script, "{node}", "host={annotation:bmc}", "$(id)"]
        },
    )
    command = [
        sys.executable,
        "-m",
        "opskit",
        "provider",
        settings,
        "--kubeconfig",
        bed.sandbox.kubeconfig,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            with CspClient(process.stdout.readline().split()[-1]) as client:
                request = client.reboot(good)
                assert not client.is_node_ready(good, request)
                bed.admin.set_status("Node", good, {"nodeInfo": {"bootID": "new"}})
                assert client.is_node_ready(good, request)
                assert code_of(client.reboot, option) == (CODE.FAILED_PRECONDITION, True)
                assert code_of(client.reboot, "nope") == (CODE.NOT_FOUND, True)
                assert code_of(client.terminate, good) == (CODE.UNIMPLEMENTED, True)
                assert client.preflight("reboot", good) is False
                for verb, node in (("terminate", good), ("reboot", option), ("reboot", "nope")):
                    assert code_of(client.preflight, verb, node)[1]
        finally:
            process.terminate()
    assert json.loads((tmp_path / "ran").read_text()) == [good, "host=10.0.0.5", "$(id)"]
    assert process.returncode == 0


def test_a_failed_command_has_an_unknown_outcome_and_keeps_its_output(bed):
    server = serve(
        started(bed, command={"reboot": [sys.executable, "-c", "exit('hunter2')"]}),
        bed.connect()._api,
    )
    with (
        CspClient(server.address) as client,
        pytest.raises(CspError, match="exited with 1") as caught,
    ):
        client.reboot(bed.node())
    server.stop()
    assert not caught.value.refused
    assert "hunter2" not in str(caught.value)


def test_the_aws_backend_against_moto(bed, monkeypatch, tmp_path):
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    environment = {
        "ENDPOINT_URL": f"http://127.0.0.1:{moto.get_host_and_port()[1]}",
        "EC2_METADATA_DISABLED": "true",
        **dict.fromkeys(("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"), "dummy"),
        **dict.fromkeys(("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"), str(tmp_path / "none")),
    }
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    ec2 = boto3.session.Session().client("ec2", region_name="us-east-1")
    instance = ec2.run_instances(ImageId="ami-12c6146b", MinCount=1, MaxCount=1)["Instances"][0][
        "InstanceId"
    ]
    for name, id_ in (("real", instance), ("gone", "i-0123456789abcdef0")):
        bed.admin.create(m.node(name) | {"spec": {"providerID": f"aws:///us-east-1a/{id_}"}})
    server = serve(started(bed, aws={"region": "us-east-1"}), bed.connect()._api)
    with CspClient(server.address) as client:
        assert client.reboot("real") == m.stable_id("real/boot")
        assert (
            code_of(client.reboot, "gone")
            == code_of(client.reboot, bed.node())
            == (CODE.FAILED_PRECONDITION, True)
        )
        client.terminate("real")
    state = ec2.describe_instances(InstanceIds=[instance])["Reservations"][0]["Instances"][0][
        "State"
    ]
    server.stop()
    moto.stop()
    assert state["Name"] == "terminated"


THROTTLED = {"Error": {"Code": "RequestLimitExceeded"}, "ResponseMetadata": {"HTTPStatusCode": 503}}


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (aws.ReadTimeoutError(endpoint_url="x"), CODE.UNKNOWN),
        (aws.ConnectionClosedError(endpoint_url="x"), CODE.UNKNOWN),
        (aws.ClientError({"ResponseMetadata": {"HTTPStatusCode": 500}}, "x"), CODE.UNKNOWN),
        (aws.EndpointConnectionError(endpoint_url="x"), CODE.FAILED_PRECONDITION),
        (aws.ConnectTimeoutError(endpoint_url="x"), CODE.FAILED_PRECONDITION),
        (aws.ClientError(THROTTLED, "x"), CODE.FAILED_PRECONDITION),
    ],
)
def test_an_aws_error_is_a_refusal_only_if_nothing_can_have_run(error, code):
    def fail(**_):
        raise error

    backend = Aws.__new__(Aws)
    backend._ec2 = SimpleNamespace(reboot_instances=fail)
    with pytest.raises(Failure) as caught:
        backend.send("reboot", SimpleNamespace(name="n", provider_id="aws:///a/i-0abc"))
    assert caught.value.code is code


def test_our_provider_refuses_another_machine_of_the_same_name(bed):
    node = bed.node()
    uid = bed.get(node)["metadata"]["uid"]
    server = serve(started(bed, command={"reboot": ["true"]}), bed.connect()._api)
    with CspClient(server.address) as client:
        with pytest.raises(CspError, match="another machine") as caught:
            client.reboot(node, node_uid="of-another-cluster")
        assert caught.value.refused
        assert client.reboot(node, node_uid=uid) == m.stable_id(f"{node}/boot")
    server.stop()


def test_a_stale_token_is_found_on_a_provider_that_checks_only_its_real_methods(tmp_path):
    (token := tmp_path / "token").write_text("expired")
    with nvsentinel_provider("fresh") as (address, asked):
        client = CspClient(address, token_file=str(token))
        assert code_of(client.check) == (CODE.UNAUTHENTICATED, True)
        token.write_text("fresh")
        assert client.preflight("reboot", "n") is True
    assert asked == [("IsNodeReady", "")]


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("api error UnauthorizedOperation: You are not authorized", True),
        ("invalid provider ID: kind://x", True),
        ("googleapi: Error 403: Required 'compute.instances.reset' permission", True),
        ("context deadline exceeded", False),
    ],
)
def test_a_clouds_refusal_is_known_though_it_comes_as_internal(text, refused):
    with mock_csp() as (mock, client):
        mock.reboot_fails(CODE.INTERNAL, text)
        assert code_of(client.reboot, "n") == (CODE.INTERNAL, refused)
