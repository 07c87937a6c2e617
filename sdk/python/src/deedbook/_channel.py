"""gRPC calls to whichever node works. Every call of the sink is safe to repeat."""

import functools

import grpc
from google.protobuf.message import DecodeError, Message

from ._address import Address
from ._errors import BadReceipt, Halted, Refused, Unavailable
from ._nodes import Nodes

_REFUSED = {"INVALID_ARGUMENT", "OUT_OF_RANGE", "UNAUTHENTICATED", "PERMISSION_DENIED"}
_HALTED = {"FAILED_PRECONDITION", "DATA_LOSS"}


@functools.cache
def _keep_grpc_running() -> grpc.Channel:
    """A channel that is never used, and so never connects.

    When its last channel closes, gRPC shuts down in the background. A child that is forked
    meanwhile can inherit a held lock, and hang on its first call.
    """
    return grpc.insecure_channel("unix:/dev/null")


class Channel:
    """For one thread at a time."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._credentials = {
            node: grpc.ssl_channel_credentials(*node.pem_files())
            for node in nodes.addresses
            if node.context
        }
        self._open: tuple[Address, grpc.Channel] | None = None

    def call(self, method: str, request: Message, answer: Message) -> str:
        """Fills in `answer`, and returns the URL of the node that gave it."""
        encoded = request.SerializeToString()
        return self._nodes.ask(lambda node: self._call(node, method, encoded, answer))

    def disconnect(self) -> None:
        if self._open:
            self._open[1].close()
            self._open = None

    def _call(self, node: Address, method: str, request: bytes, answer: Message) -> str:
        if not self._open or self._open[0] is not node:
            self.disconnect()
            self._open = node, self._connect(node)
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        call = self._open[1].unary_unary(f"/deedbook.v1.Sink/{method}")
        try:
            answer.ParseFromString(call(request, timeout=self._nodes.timeout))
        except DecodeError:
            raise BadReceipt(f"{node.url} gave a malformed answer") from None
        except grpc.RpcError as error:
            code = error.code().name
            said = f"{code}: {error.details()!r}"
            if code in _REFUSED:
                raise Refused(f"refused by {node.url}: {said}") from None
            # A channel that has failed would wait out a backoff of its own.
            self.disconnect()
            if code in _HALTED:
                raise Halted(f"{node.url} needs its operator: {said}") from None
            raise Unavailable(f"cannot reach {node.url}: {said}") from None
        return node.url

    def _connect(self, node: Address) -> grpc.Channel:
        _keep_grpc_running()
        options: list[tuple[str, int | str]] = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        if node.socket:
            options.append(("grpc.default_authority", "localhost"))
            return grpc.insecure_channel(f"unix:{node.socket}", options)
        host = f"[{node.host}]" if ":" in node.host else node.host
        if node.context:
            return grpc.secure_channel(f"{host}:{node.port}", self._credentials[node], options)
        return grpc.insecure_channel(f"{host}:{node.port}", options)
