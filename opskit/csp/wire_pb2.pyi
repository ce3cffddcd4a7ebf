from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class SendRebootSignalRequest(_message.Message):
    __slots__ = ("node_name", "cr_name")
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    CR_NAME_FIELD_NUMBER: _ClassVar[int]
    node_name: str
    cr_name: str
    def __init__(self, node_name: _Optional[str] = ..., cr_name: _Optional[str] = ...) -> None: ...

class SendRebootSignalResponse(_message.Message):
    __slots__ = ("request_id",)
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    def __init__(self, request_id: _Optional[str] = ...) -> None: ...

class IsNodeReadyRequest(_message.Message):
    __slots__ = ("node_name", "request_id")
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    node_name: str
    request_id: str
    def __init__(self, node_name: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class IsNodeReadyResponse(_message.Message):
    __slots__ = ("is_ready",)
    IS_READY_FIELD_NUMBER: _ClassVar[int]
    is_ready: bool
    def __init__(self, is_ready: bool = ...) -> None: ...

class SendTerminateSignalRequest(_message.Message):
    __slots__ = ("node_name",)
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    node_name: str
    def __init__(self, node_name: _Optional[str] = ...) -> None: ...

class SendTerminateSignalResponse(_message.Message):
    __slots__ = ("request_id",)
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    def __init__(self, request_id: _Optional[str] = ...) -> None: ...

class PreflightRequest(_message.Message):
    __slots__ = ("node_name", "verb")
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    VERB_FIELD_NUMBER: _ClassVar[int]
    node_name: str
    verb: str
    def __init__(self, node_name: _Optional[str] = ..., verb: _Optional[str] = ...) -> None: ...

class PreflightResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
