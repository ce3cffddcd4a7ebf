"""Taking credentials out of text that programs wrote, by their names and their shapes."""

from opskit.support.patterns import compile_pattern

_HIDDEN = b"[redacted]"
_NAME = (
    r"[\w.-]*(?:passw(?:or)?d|passphrase|secret|token|credentials?|signature|cookie"
    r"|(?:api|access|private|account|secret|auth|license)[-_.]?key)(?:[-_.](?:key|id|value))?"
)
_VALUE = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s"',;&]+)"""
# In each of these, the first group is kept and the rest of the match is hidden.
_SECRETS = (
    r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z)",
    r"""(?i)(authorization\\?["']?[ \t]*[:=][ \t]*\\?["']?|\bbearer[ \t]+)[^\n"',;]{8,}""",
    rf"""(?i)({_NAME}\\?["']?[ \t]*[:=][ \t]*\\?){_VALUE}""",
    rf"(?i)(--{_NAME}[ \t]+){_VALUE}",
    r"""(?i)([?&](?:sig|key)=)[^\s"'&]+""",
    r"(://[^/\s:@]*:)[^/\s]+@",
    r"()\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|hf_\w{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}"
    r"|glpat-[\w-]{16,}|sk-[\w-]{20,}|xox[a-z]-[\w-]{10,}|nvapi-[\w-]{20,}|AIza[\w-]{30,}"
    r"|ya29\.[\w-]{20,}|wandb_v1_\w{20,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
)
_ANY = "|".join(f"(?:{secret})" for secret in _SECRETS)


def redact_bytes(text: bytes) -> bytes:
    if not compile_pattern(_ANY).search(text):  # One pass, since most text has none.
        return text
    for secret in _SECRETS:
        text = compile_pattern(secret).sub(lambda found: found[1] + _HIDDEN, text)
    return text


def redact(text: str) -> str:
    return redact_bytes(text.encode(errors="replace")).decode(errors="replace")
