"""EC2 instances, through boto3."""

import re

import grpc

from opskit.errors import InvalidInput
from opskit.kube.api import Api
from opskit.model.node import Node
from opskit.provider.machines import Machines
from opskit.provider.server import Failure

_PROVIDER_ID = re.compile(r"aws:///[a-z0-9-]*/(i-[0-9a-f]+)")


class Aws(Machines):
    def __init__(self, api: Api, region: str) -> None:
        super().__init__(api)
        try:
            import boto3
            from botocore.config import Config
        except ImportError:
            raise InvalidInput("The aws backend needs boto3. Install the `aws` extra.") from None
        # boto3 retries by default, and a retried reboot is a second reboot.
        once = Config(retries={"total_max_attempts": 1}, connect_timeout=10, read_timeout=60)
        self._ec2 = boto3.session.Session().client("ec2", region_name=region, config=once)

    def check(self, verb: str, node: Node) -> None:
        _instance(node)

    def send(self, verb: str, node: Node) -> None:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            getattr(self._ec2, f"{verb}_instances")(InstanceIds=[_instance(node)])
        except (ClientError, BotoCoreError) as error:
            # Not UNAVAILABLE: NVSentinel's janitor would send the signal again.
            codes = grpc.StatusCode
            code = codes.FAILED_PRECONDITION if _ran_nothing(error) else codes.UNKNOWN
            raise Failure(code, str(error)) from None


def _instance(node: Node) -> str:
    if match := _PROVIDER_ID.fullmatch(node.provider_id):
        return match[1]
    message = f"the provider ID of {node.name}, {node.provider_id!r}, is no EC2 instance"
    raise Failure(grpc.StatusCode.FAILED_PRECONDITION, message)


def _ran_nothing(error: Exception) -> bool:
    from botocore import exceptions as aws

    if isinstance(error, aws.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
        throttled = error.response.get("Error", {}).get("Code") == "RequestLimitExceeded"
        return bool(status < 500 or throttled)
    never_sent = (aws.NoCredentialsError, aws.EndpointConnectionError, aws.ConnectTimeoutError)
    return isinstance(error, never_sent)
