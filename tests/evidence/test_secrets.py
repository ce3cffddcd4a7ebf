"""Credentials that programs print."""

import gzip

import pytest

import opskit
from opskit.model.decoding import without_secrets
from opskit.sandbox import manifests as m
from opskit.support.redaction import redact, redact_log
from tests.support.incidents import BEGAN, Rank, dump
from tests.support.objects import at, event

SECRETS = [
    "HF_TOKEN={}",
    '"api_key": "{}"',
    "--password {}",
    "Authorization: Bearer {}",
    "https://user:{}@git.example.com/x",
    "https://b.example.com/o?X-Amz-Signature={}&a=1",
    "AWS_SECRET_ACCESS_KEY: {}",
    "logged in with hf_{}",
    "argv=['train.py', '--password', '{}']",
    "wandb_api_key ............ {}",
    "WANDB_KEY={}",
    "DB_PASS={}",
    "Server=db;Uid=me;Pwd={};",
    '{{"name": "HF_TOKEN", "value": "{}"}}',
    "https://{}@git.example.com/x",
    "token=b'{}'",
    "\x1b[1mpassword\x1b[0m: \x1b[32m{}\x1b[0m",
    "\x1b[32mhf_{}",
    "HF_TOKEN_READ={}",
    "OPENAI_API_KEY_2={}",
    "SECRET_KEY_BASE={}",
    "[('HF_TOKEN', '{}')]",
    "api_keys=['a', '{}']",
    "secrets={{'db': '{}'}}",
    "api_key=SecretStr('{}')",
    "Incorrect API key provided: {}",
    "{{'Authorization': b'Basic {}'}}",
    "password => {}",
    "PASSWORD=ab&{}",
    "PASSWORD=[ab]{}",
    "+ curl -s -u me:{} https://example.com",
    "+ docker login -u me -p {} example.com",
    "+ wandb login --relogin {}",
    "['wandb', 'login', '{}']",
]


@pytest.mark.parametrize("shape", SECRETS)
def test_no_secret_in_a_log_leaves(tmp_path, shape):
    secret = "Zq8" * 8
    line = f"ValueError: bad login {shape.format(secret)}"
    status = m.exited(1, "", at(BEGAN), at(0))
    status["containerStatuses"][0]["state"]["terminated"]["message"] = line
    cluster = dump([Rank(f"private words\n{line}\n", status=status), Rank(shape.format(secret))])
    found = opskit.investigate(cluster, "ml", "train")
    opskit.snapshot(cluster, tmp_path / "s.gz", logs=True)
    reports = [found.report(tmp_path / name).read_text() for name in ("r.html", "r.md")]
    tables = (found.evidence, found.log_groups, found.timeline, found.suspects)
    outputs = [*reports, repr(found), *found.logs().values(), *(t.to_csv() for t in tables)]
    outputs.append(gzip.decompress((tmp_path / "s.gz").read_bytes()).decode())
    assert [text for text in outputs if secret in text] == []
    assert [("bad login" in text, "private words" in text) for text in reports] == [
        (True, False)
    ] * 2


def test_no_secret_in_a_failed_hooks_event_is_saved(tmp_path):
    hook = event("Pod", "train-0", "FailedPostStartHook", "[login --token=Zq8Zq8] failed", at(-1))
    hook["source"] = {"component": "kubelet", "host": "n0"}
    opskit.snapshot(dump([Rank()], hook), tmp_path / "s.gz")
    saved = gzip.decompress((tmp_path / "s.gz").read_bytes()).decode()
    assert ("Zq8" in saved, "login --token" in saved) == (False, True)


@pytest.mark.parametrize(
    "line",
    [
        "KeyError: 'labels'",
        "tokenizer_type ............ GPT2BPETokenizer",
        "max_tokens=512 key: value",
        "forward pass: 12 ms",
        "MAX_TOKENS=512 TOKENIZERS_PARALLELISM=false",
        "mkdir -p /data",
        "git@git.example.com:team/repo.git",
    ],
)
def test_what_is_no_secret_stays(line):
    assert (redact(line), redact_log(line.encode())) == (line, line.encode())


@pytest.mark.parametrize("time", ["", "2026-03-01T03:00:00.000000000Z "])
def test_a_key_whose_first_line_was_cut_off(time):
    lines = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"] * 20 + ["-----END PRIVATE KEY-----", "step 1"]
    log = "".join(f"{time}{line}\n" for line in lines)
    assert redact_log(log.encode()).decode() == redact(log) == f"[redacted]\n{time}step 1\n"


@pytest.mark.parametrize("value", ["HF_TOKEN=abc", "run --db_password: abc"])
def test_an_annotation_that_sets_a_secret_is_dropped(value):
    assert without_secrets({"command": value, "tokens": "", "size": "max_tokens=5"}) == {
        "size": "max_tokens=5"
    }
