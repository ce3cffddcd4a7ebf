"""Telling people. A webhook is never in an action's way, and is sent no log and no secret."""

import json
import logging
import threading
from pathlib import Path

import pytest
import trustme

import opskit
from opskit import config
from opskit.errors import InvalidInput, Unavailable
from opskit.remediation import abort, review
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.sandbox.simulated.burn_ins import HABIT
from opskit.sandbox.simulated.cloud import INCURABLE
from opskit.webhook import Webhook
from tests.support.hook import webhook


def events(hook, number):
    until(lambda: len(hook.posts) >= number, "the posts")
    return [(post["event"], post["kind"], post["state"]) for post in hook.posts]


def test_a_request_its_start_and_its_ending_are_posted(bed):
    node, approver = bed.node(), bed.connect(bed.user("reader", "operator"))
    with webhook(bed.folder, format="json", name="prod") as hook:
        cluster = bed.connect(
            context={"webhook": hook.settings}, sections={"approval": {"above_gpus": 1}}
        )
        running = opskit.plan(cluster, "reboot", node, reason="INC-1").start()
        events(hook, 1)
        review(approver, running.record.id).approve()
        running.result()
        assert events(hook, 3) == [
            ("approval-requested", "reboot", "awaiting approval"),
            ("started", "reboot", "running"),
            ("ended", "reboot", "succeeded"),
        ]
    asked = hook.posts[0]
    assert (asked["cluster"], asked["nodes"], asked["reason"]) == ("prod", [node], "INC-1")
    assert asked["text"].endswith(f"\nopskit approve {running.record.id}")


def test_a_rollout_speaks_for_its_nodes_and_no_log_line_is_sent(bed):
    nodes = [
        bed.node(),
        bed.node(annotations={INCURABLE: "x"}),
        bed.node(annotations={HABIT: "fail"}),
    ]
    bed.admin.set_conditions(
        nodes[1], m.xid(nodes[1], 79, "GPU has fallen off the bus", "RESTART_BM")
    )
    with webhook(bed.folder, format="json") as hook:
        cluster = bed.connect(context={"webhook": hook.settings}, fault_clear=0.2)
        options = {"reason": "token=hunter2", "max_failures": 2, "burn_in": "dcgm"}
        ended = opskit.plan_rollout(cluster, "reboot", nodes, **options).start().wait()
        assert [state for *_, state in events(hook, 4)] == [
            "running",
            "failed",
            "failed",
            "incomplete",
        ]
    said = json.dumps(hook.posts)
    assert "XID 79" in "".join(opskit.actions(cluster)["message"])
    assert [
        each for each in ("XID", "fallen off", "NVRM", "wrong result", "hunter2") if each in said
    ] == []
    assert (hook.posts[-1]["id"], "Left cordoned" in hook.posts[-1]["text"]) == (ended.id, True)


def test_a_rollout_that_pauses_is_a_stall(bed):
    with webhook(bed.folder, format="json") as hook:
        cluster = bed.connect(context={"webhook": hook.settings}, guards={"fleet_budget": 1})
        plan = opskit.plan_rollout(cluster, "cordon", [bed.node(), bed.node()], reason="x")
        plan.start().wait()
        abort(cluster, plan.id)
        assert [event for event, *_ in events(hook, 3)] == ["started", "stalled", "ended"]


def test_a_pause_that_was_asked_for_is_no_stall(bed):
    with webhook(bed.folder, format="json") as hook:
        approval = {"approval": {"above_nodes": 0}}
        cluster = bed.connect(context={"webhook": hook.settings}, sections=approval)
        plan = opskit.plan_rollout(cluster, "cordon", [bed.node()], reason="x")
        running = plan.start()
        events(hook, 1)
        opskit.remediation.pause(cluster, plan.id)
        running.wait()
        assert events(hook, 2)[1] == ("paused", "cordon", "paused")


def test_in_slacks_form_a_reason_stays_text(bed):
    with webhook(bed.folder) as hook:
        cluster = bed.connect(context={"webhook": hook.settings})
        opskit.plan(cluster, "cordon", bed.node(), reason="<!channel> & <http://x|y>").run()
        until(lambda: hook.posts)
    assert hook.posts[0].keys() == {"text", "mrkdwn"}
    assert "&lt;!channel&gt; &amp; &lt;http://x|y&gt;" in hook.posts[0]["text"]


def test_a_webhook_that_hangs_does_not_hold_an_action_up(bed):
    done = threading.Event()
    with webhook(bed.folder, answer=lambda _: (done.wait(), (200, {}))[1]) as hook:
        cluster = bed.connect(context={"webhook": hook.settings})
        assert opskit.plan(cluster, "reboot", bed.node(), reason="x").run().state == "succeeded"
        assert (hook.posts, cluster.webhook.outcomes["failed"]) == ([], 0)
        done.set()
        until(lambda: cluster.webhook.outcomes["sent"] == 2)


def test_a_webhook_that_is_set_up_wrongly_fails_no_action(bed):
    cluster = bed.connect(context={"webhook": {"url_file": "missing"}})
    assert opskit.plan(cluster, "cordon", bed.node(), reason="x").run().state == "succeeded"


def delivered(settings):
    hook = Webhook(config.Webhook(**settings))
    hook.post("hello", {})
    until(hook._idle.is_set)
    return next(iter(hook.outcomes))


@pytest.mark.parametrize(
    ("answers", "outcome"),
    [([503, 429, 200], "sent"), ([404], "failed"), ([302], "failed"), ([500] * 4, "failed")],
)
def test_only_what_may_pass_is_tried_again_and_no_log_has_the_url(
    tmp_path, caplog, answers, outcome
):
    caplog.set_level(logging.DEBUG)
    left = list(answers)
    with webhook(tmp_path, answer=lambda _: (left.pop(0), {})) as hook:
        assert (delivered(hook.settings), left) == (outcome, [])
    assert delivered(hook.settings) == "failed"
    assert ("was lost" in caplog.text, hook.secret in caplog.text) == (True, False)


def test_sending_waits_for_the_answer_and_raises_if_the_post_was_lost(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    answers = [503, 200, 404]
    with webhook(tmp_path, answer=lambda _: (answers.pop(0), {}), format="json") as hook:
        sender = Webhook(config.Webhook(**hook.settings))
        sender.send("hello", {"event": "triage"})
        assert hook.posts == [{"event": "triage", "text": "hello"}]
        with pytest.raises(Unavailable, match=r"was lost\. It answered 404") as raised:
            sender.send("hello", {})
    assert hook.secret not in caplog.text + str(raised.value)


def test_its_certificate_is_checked(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with webhook(tmp_path, certificate=authority.issue_cert("127.0.0.1")) as hook:
        assert delivered(hook.settings | {"ca_file": str(tmp_path / "ca.pem")}) == "sent"
        assert delivered(hook.settings) == "failed"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_its_file_as_people_save_it(tmp_path, encoding):
    with webhook(tmp_path) as hook:
        hook.path.write_bytes(f"  {hook.path.read_text().strip()} \r\n\r\n".encode(encoding))
        assert delivered(hook.settings) == "sent"


@pytest.mark.parametrize(
    "text", ["", "hooks.example/s3cret", "url = http://x/s3cret", "http://[s3cret"]
)
def test_a_file_with_no_url_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "url").write_text(text)
    with pytest.raises(InvalidInput, match="must hold the webhook's URL") as raised:
        Webhook(config.Webhook(str(tmp_path / "url"))).check()
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("key", ["url", "url_file"])
def test_a_url_in_the_settings_is_refused_and_not_quoted(tmp_path, key):
    path = Path(tmp_path, "opskit.toml")
    path.write_text(f'[contexts.a.webhook]\n{key} = "https://127.0.0.1/s3cret"')
    with pytest.raises(InvalidInput, match="url_file") as raised:
        config.load_config(path)
    assert "s3cret" not in str(raised.value)
