"""Taking credentials out of text that programs wrote, by their names and their shapes."""

import re

from opskit.support.patterns import compile_pattern

_HIDDEN = "[redacted]"
_NAME = (
    r"(?:(?i:(?:passw(?:or)?d|passphrase|secret|token|credentials?|signature|cookie|[_;]pwd|_pass"
    r"|(?:api|access|private|account|secret|auth|license|wandb)[-_.]?keys?|secrets|passwords"
    r"|api key(?: provided)?)(?:[-_.](?:key|id|value))?)"
    # An environment variable, which may go on to say which of several it is.
    r"|(?:[A-Z0-9]_KEY|TOKEN|SECRET|PASSWORD)(?:_[A-Z0-9]{1,20}){0,3})"
)
_COLOUR = r"(?:\x1b\[[\d;]{0,20}m){0,3}"
_QUOTE = r"""\\?["']?"""
# An assignment, or the row of dots in Megatron's table of arguments.
_IS = rf"{_COLOUR}{_QUOTE}{_COLOUR}(?:[ \t]*(?::|=>?)|[ \t]+\.{{3,}}){_COLOUR}[ \t]*{_COLOUR}"
_BRACKETED = r"\[[^\[\]\n]*\]|\{[^{}\n]*\}|\w{1,30}\([^()\n]*\)"
_VALUE = rf"""\\?(?:b?"[^"\n]*"|b?'[^'\n]*'|(?:{_BRACKETED})[^\s"',;]*|[^\s"',;]+)"""
# In each of these, the first group is kept and the rest of the match is hidden.
_SECRETS = (
    r"()-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
    # The end of one, in a log that was cut. Each line may begin with its time.
    r"^()(?:(?:\S+ )?[A-Za-z0-9+/=]*\r?\n){1,200}(?:\S+ )?-----END [A-Z ]*PRIVATE KEY-----",
    r"""((?i:authorization\\?["']?[ \t]*[:=][ \t]*(?:b?\\?["'])?|\bbearer[ \t]+))[^\n"',;]{8,}""",
    rf"({_NAME}{_IS}){_VALUE}",
    # A container's env, whose name and value are two fields.
    rf"({_NAME}{_QUOTE}[,\s]+{_QUOTE}value{_IS}){_VALUE}",
    # An option, in a command or in a list of arguments.
    rf"""(--[\w-]{{0,30}}?{_NAME}(?:[ \t]+|\\?["'], ?)){_VALUE}""",
    # A pair, as in a list of a dictionary's items.
    rf"""(\(["']\w{{0,40}}?{_NAME}["'], ?){_VALUE}""",
    # Commands that a shell's trace prints.
    r"""(\bwandb["', ]+login["', ]+(?:--[\w-]+["', ]+)*)\w{16,}""",
    rf"(\blogin [^\n]{{0,80}}?-p ){_VALUE}",
    rf"""(\bcurl [^\n]{{0,80}}?(?:-u|--user) ["']?[^\s:]{{1,80}}:){_VALUE}""",
    r"""([?&](?:sig|key)=)[^\s"'&]+""",
    r"(://[^/\s:@]*:)[^/\s]+@",
    r"(https?://)[\w.~%-]{8,}@",
    r"(\x1b\[[\d;]{0,20}m|\b)(?:(?:AKIA|ASIA)[A-Z0-9]{16}|hf_\w{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}"
    r"|glpat-[\w-]{16,}|sk-[\w-]{20,}|xox[a-z]-[\w-]{10,}|nvapi-[\w-]{20,}|AIza[\w-]{30,}"
    r"|ya29\.[\w-]{20,}|wandb_v1_\w{20,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
)
_ANY = "|".join(f"(?:{secret})" for secret in _SECRETS)


def redact(text: str) -> str:
    """For a message. Watch threads call this, and one that is in RE2 at exit aborts Python."""
    if re.search(_ANY, text, re.ASCII):  # One pass, since most text has none.
        for secret in _SECRETS:
            text = re.sub(secret, rf"\1{_HIDDEN}", text, flags=re.ASCII)
    return text


def redact_log(text: bytes) -> bytes:
    """The same, many times faster on megabytes."""
    if compile_pattern(_ANY).search(text):
        for secret in _SECRETS:
            text = compile_pattern(secret).sub(lambda found: found[1] + _HIDDEN.encode(), text)
    return text
