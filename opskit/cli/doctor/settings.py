"""Whether the files and the code that the settings name can be loaded."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from opskit.cli.doctor.lines import ABSENT, FAILED, OK, WARNING, Line, tried
from opskit.cluster.live import LiveCluster
from opskit.config import Config, find_config
from opskit.detection.findings import default_detectors, default_rules
from opskit.errors import OpskitError
from opskit.evidence.collect import as_source, site_vocabulary
from opskit.remediation.catalog import Catalog
from opskit.remediation.steps.burn_in_job import problems_with
from opskit.support.plugins import load_plugins
from opskit.support.text import count


def which_file() -> Line:
    found = find_config()
    here = Path("opskit.toml")
    if found is None:
        return "settings", ABSENT, "There is no opskit.toml, so every context is read-only."
    if here.is_file() and here.resolve() != found.resolve():
        why = "OPSKIT_CONFIG names it, so the opskit.toml in this folder is not read"
        return "settings", WARNING, f"{found}. {why}. For a sandbox, start it with --settings."
    return "settings", OK, str(found)


def for_verdicts(config: Config) -> Iterator[Line]:
    yield which_file()
    rules = tried("rules", lambda: count(len(default_rules(config)), "rule"))
    yield rules
    own = config.evidence
    yield from _loaded(
        "signatures", own.signatures, lambda: [gap.detail for gap in site_vocabulary(config)[1]]
    )
    yield from _loaded(
        "sources",
        own.sources,
        lambda: load_plugins("opskit.sources", own.sources, as_source)[1].values(),
    )
    if rules[1] == OK:  # Detectors are loaded together with the rules.
        yield from _loaded(
            "detectors", own.detectors, lambda: default_detectors(config)[1].values()
        )


def for_actions(cluster: LiveCluster) -> Iterator[Line]:
    config = cluster.config
    yield from _loaded("actions", config.actions, lambda: Catalog(config).problems)
    yield from _loaded("burn-ins", config.burn_in, lambda: list(problems_with(config)))
    if hook := cluster.webhook:
        yield tried("webhook", lambda: f"Posts go to {hook.check()}. None was sent to try it.")


def _loaded(
    check: str, named: Collection[str], problems: Callable[[], Collection[str]]
) -> list[Line]:
    """An installed package may have problems too, though the settings name nothing."""
    try:
        found = problems()
    except OpskitError as error:
        found = [str(error)]
    if found:
        return [(check, FAILED, problem) for problem in found]
    return [(check, OK, ", ".join(named))] if named else []
