"""Which cluster an alert is from. Another may well have a job or a node of the same name."""

from opskit.alerts.body import Alert
from opskit.cluster.base import Cluster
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


def require_same_cluster(alert: Alert, cluster: Cluster) -> None:
    """A label that the settings use for any cluster must have this one's value."""
    if not cluster.server:  # A dump does not say where it is from.
        return
    contexts = cluster.config.contexts
    own = contexts[cluster.context].alert_labels if cluster.context in contexts else {}
    telling = own or [label for each in contexts.values() for label in each.alert_labels]
    for label in telling:
        if label in alert.labels and alert.labels[label] != own.get(label):
            raise InvalidInput(
                f"{alert.name} has {label}={alert.labels[label]!r}, and nothing says that this is "
                f"the context {cluster.context!r}. Give that cluster's context those "
                "`alert_labels` in opskit.toml."
            )
