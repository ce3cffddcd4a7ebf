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
# "GPU" stands for any accelerator. AMD's plugin may name a partition by its mode, as in cpx_nps4.
_GPU = re.compile(
    r"nvidia\.com/(gpu|gpu\.shared|mig-.*)|amd\.com/(gpu|[sdtqc]px_nps\d)|volcano\.sh/vgpu-number"
    r"|aws\.amazon\.com/neuron|google\.com/tpu|habana\.ai/gaudi"
)
# But for EFA, a site names these itself, so the words that sites use have to do.
_RDMA = re.compile(
    r"rdma/.+|vpc\.amazonaws\.com/efa|.+/(.*[-_.])?(rdma|roce|infiniband|ib|mlnx\w*)([-_.\d].*)?"
)
_VOLCANO_VGPUS = "volcano.sh/vgpu-number"
_NEURON_CORES = "aws.amazon.com/neuroncore"
PERCENT_RESOURCES = ("koordinator.sh/gpu", "koordinator.sh/gpu-core")
"""Koordinator's, in hundredths of a GPU. A node lists them beside its whole cards."""
_OTHER_NAMES = (*PERCENT_RESOURCES, _NEURON_CORES, "aws.amazon.com/neurondevice")
"""For devices that a node also lists under a name that `is_gpu` knows."""


@functools.lru_cache(maxsize=4096)
def quantity(text: str) -> Decimal:
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise InvalidInput(f"{text!r} is not a Kubernetes quantity. Write it as 8, 500m or 16Gi.")
    number, exponent, suffix = match.groups()
    return Decimal(number).scaleb(int(exponent)) if exponent else Decimal(number) * _SCALE[suffix]


@functools.lru_cache(maxsize=1024)
def is_gpu(resource: str) -> bool:
    return bool(_GPU.fullmatch(resource))


@functools.lru_cache(maxsize=1024)
def is_rdma(resource: str) -> bool:
    return bool(_RDMA.fullmatch(resource))


@functools.lru_cache(maxsize=1024)
def holds_gpus(resource: str) -> bool:
    """Whether a pod that requests it gets a GPU, or part of one."""
    return is_gpu(resource) or resource in _OTHER_NAMES


def adapters(resources: dict[str, str]) -> dict[str, int]:
    """The RDMA and EFA devices among a node's resources."""
    return {name: int(quantity(amount)) for name, amount in resources.items() if is_rdma(name)}


def devices(resource: str, amount: Decimal) -> int:
    """How many GPUs a request touches. A share of one counts as one."""
    if resource == _NEURON_CORES:  # A pod does not say how many of them make a device.
        return min(int(amount), 1)
    return math.ceil(amount / 100) if resource in PERCENT_RESOURCES else int(amount)


def count_gpus(resources: dict[str, str]) -> int:
    """Schedulable GPU devices: whole cards, MIG slices or time-sliced replicas."""
    counts = {name: int(quantity(amount)) for name, amount in resources.items() if is_gpu(name)}
    shares = counts.pop(_VOLCANO_VGPUS, 0)  # Beside whole cards, they are those cards again.
    return sum(counts.values()) or shares
