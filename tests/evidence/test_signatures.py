from pathlib import Path

import pytest

import opskit.evidence
from opskit.errors import InvalidInput, InvalidRule
from opskit.evidence import load_signatures
from opskit.evidence.signatures import Where, builtin_signatures, vocabulary

PREFIXES = (
    "2026-03-01T03:00:00.123456789Z ",
    "[default3]:[rank11]: ",
    "[1,12]<stderr>:",
    "\x1b[36m(Worker pid=7, ip=10.0.0.3)\x1b[0m ",
    " 41%|####      | 41/100\r",
)
HARMLESS = """\
NCCL INFO NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB eth0:10.0.0.1<0>
NCCL INFO transport/net.cc:717 -> 2
For debugging consider passing CUDA_LAUNCH_BLOCKING=1
Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.
CUDA kernel errors might be asynchronously reported at some other API call
Root Cause (first observed failure):
Sending process 5 closing signal SIGTERM
[c10d] The client socket has failed to connect to [localhost]:29500 (errno: 99)
UserWarning: Failed to load image Python extension: libjpeg.so: cannot open shared object file
    raise RuntimeError(message)
timeout = 600, error_file: <N/A>
Uncorrectable ECC errors: 0
"""


def codes(text, where=Where.LOG):
    return [hit.match.signature.code for hit in vocabulary(())[where].search(text.encode())]


def test_no_example_is_taken_by_an_earlier_signature():
    for signature in builtin_signatures():
        for line in signature.examples:
            assert vocabulary(())[signature.where].match(line).signature.code == signature.code, (
                line
            )


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_prefix_hides_no_line(prefix):
    for signature in builtin_signatures():
        if signature.where is Where.LOG and signature.meaning != "progress":
            for line in signature.examples:
                assert codes(f"before\n{prefix}{line}\r\nafter") == [signature.code], line


def test_lines_that_only_look_like_errors():
    assert codes(HARMLESS) == []


def test_a_flood_of_one_error_hides_no_other():
    text = b"device-side assert triggered\n" * 5000 + b"NVMLError: GPU is lost\n"
    hits = vocabulary(())[Where.LOG].search(text, most=8)
    assert [hit.match.signature.code for hit in hits] == ["device-assert"] * 8 + ["gpu-lost"]


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ("pattern: '(a', examples: [a]", "not RE2 syntax"),
        ("pattern: '(?=a)a', examples: [a]", "not RE2 syntax"),
        ("pattern: a, examples: [b]", "example 1 does not match"),
        ("pattern: a, examples: [a], counterexamples: [ba]", "counterexample 1 matches"),
        ("pattern: a, examples: []", "no example"),
        ("pattern: 'a*', examples: [a]", "matches every line"),
    ],
)
def test_a_signature_is_checked_on_load(tmp_path, fields, error):
    (path := tmp_path / "s.yaml").write_text(
        f"signatures: [{{code: x, meaning: fault, says: X, {fields}}}]"
    )
    with pytest.raises(InvalidRule, match=f"signature 'x'.*{error}"):
        load_signatures(path)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("signatures: [{code: x, meening: fault}]", "Did you mean 'meaning'"),
        (
            "signatures: [{code: x, meaning: hardware, says: X, pattern: a, examples: [a]}]",
            "one of .*fault",
        ),
        ("version: 2\nsignatures: []", "Upgrade opskit"),
        ("- code: x", "not a signature file"),
    ],
)
def test_a_bad_file_says_what_is_wrong(tmp_path, text, error):
    (path := tmp_path / "s.yaml").write_text(text)
    with pytest.raises(InvalidInput, match=error):
        load_signatures(path)


def test_the_built_in_files_pass_the_checks_that_start_up_skips():
    files = (Path(opskit.evidence.__file__).parent / "builtin").glob("*.yaml")
    checked = [each for file in files for each in load_signatures(file)]
    assert sorted(checked, key=repr) == sorted(builtin_signatures(), key=repr)
