"""A broker's listener behind a proxy of our own, which can spoil chosen answers."""

import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress

OFFSET_FETCH = 9


def _frame(stream):
    size = stream.read(4)
    if len(size) < 4:
        raise ConnectionError
    return stream.read(int.from_bytes(size))


def _offset_fetch_error(request, version, code):
    """As Kafka gives it: at the top level alone, with no topics."""
    correlation, error = request[4:8], struct.pack(">h", code)
    if version < 6:
        return correlation + bytes(4 if version >= 3 else 0) + bytes(4) + error
    if version < 8:
        return correlation + bytes(5) + b"\1" + error + b"\0"
    at = 10 + int.from_bytes(request[8:10]) + 2  # Past the client's id, its tags, and the count of groups.
    group = request[at : at + request[at]]
    return correlation + bytes(5) + b"\2" + group + b"\1" + error + b"\0\0"


@contextmanager
def failing_offset_fetches(port, target_port):
    """Yields a list of error codes. Each answers one OffsetFetch of a consumer, in place of the broker."""
    errors = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", target_port)) as upstream:
                answers, is_admin = upstream.makefile("rb"), False
                while True:
                    request = _frame(self.rfile)
                    key, version = struct.unpack_from(">hh", request)
                    is_admin |= b"kafka-python" in request and b"confluent" not in request
                    if key == OFFSET_FETCH and errors and not is_admin:
                        answer = _offset_fetch_error(request, version, errors.pop(0))
                    else:
                        upstream.sendall(len(request).to_bytes(4) + request)
                        answer = _frame(answers)
                    self.wfile.write(len(answer).to_bytes(4) + answer)

    with socketserver.ThreadingTCPServer(("127.0.0.1", port), Handler) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield errors
        finally:
            server.shutdown()
