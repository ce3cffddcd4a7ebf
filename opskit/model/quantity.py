"""Kubernetes resource quantities, in exact arithmetic."""

import functools
import math
import re
from decimal import Decimal

from opskit.errors import InvalidInput

_SCALE = {
    **{s: Decimal(1000) ** (i - 3) for i, s in enumerate(["n", "u", "m", "", *"kMGTPE"])},
    **{f"{s}i": Decimal(1024) ** i for i, s in enumerate("KMGTPE", start=1)},
}
_QUANTITY = re.compile(
    r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE]?))", re.ASCII
)
GPU_RESOURCES = ("nvidia.com/gpu", "nvidia.com/gpu.shared", "amd.com/gpu")
PERCENT_RESOURCES = ("koordinator.sh/gpu", "koordinator.sh/gpu-core")
"""Koordinator's, in hundredths of a GPU. A node lists them beside its whole cards."""


@functools.lru_cache(maxsize=4096)
def quantity(text: str) -> Decimal:
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise InvalidInput(f"{text!r} is not a Kubernetes quantity. Write it as 8, 500m or 16Gi.")
    number, exponent, suffix = match.groups()
    return Decimal(number).scaleb(int(exponent)) if exponent else Decimal(number) * _SCALE[suffix]


def is_gpu(resource: str) -> bool:
    return resource in GPU_RESOURCES or resource.startswith("nvidia.com/mig-")


def devices(resource: str, amount: Decimal) -> int:
    """How many GPUs a request touches. A share of one counts as one."""
    return math.ceil(amount / 100) if resource in PERCENT_RESOURCES else int(amount)


def count_gpus(resources: dict[str, str]) -> int:
    """Schedulable GPU devices: whole cards, MIG slices or time-sliced replicas."""
    return sum(int(quantity(amount)) for name, amount in resources.items() if is_gpu(name))
