"""Which cluster an alert is from. Another may well have a job or a node of the same name."""

from opskit.alerts.body import Alert
from opskit.config import Config
from opskit.errors import InvalidInput
from opskit.support.text import name_list


def context_for(alert: Alert, config: Config) -> str | None:
    """The one whose `alert_labels` the alert has, if there is one."""
    fitting = [
        name
        for name, context in config.contexts.items()
        if context.alert_labels and context.alert_labels.items() <= alert.labels.items()
    ]
    if len(fitting) > 1:
        raise InvalidInput(
            f"The `alert_labels` of the contexts {name_list(fitting)} all fit {alert.name}. Make "
            "them differ, or give --context."
        )
    return fitting[0] if fitting else None


def require_same_cluster(alert: Alert, config: Config, context: str) -> None:
    if (settings := config.contexts.get(context)) is None:
        return
    for label, expected in settings.alert_labels.items():
        if alert.labels.get(label, expected) != expected:
            raise InvalidInput(
                f"{alert.name} has {label}={alert.labels[label]!r}, and the context {context!r} is "
                f"for {expected!r}. Give that cluster's context its `alert_labels` in opskit.toml."
            )
