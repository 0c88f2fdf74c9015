"""Request and response bodies as Arrow IPC streams."""

import struct

import pyarrow as pa

from streamfuse.errors import InputError
from streamfuse.service.refusals import TooLargeError

ARROW = "application/vnd.apache.arrow.stream"

MAX_MESSAGES = 10_000


def write_stream(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def read_stream(body: bytes | bytearray, limit: int) -> pa.RecordBatch:
    """All the stream's batches as one, if they unpack to no more than `limit` bytes."""
    if body.startswith(b"ARROW1"):
        raise InputError("The body is an Arrow file, not a stream. Write it with pyarrow.ipc.new_stream.")
    try:
        _check_unpacked_size(pa.py_buffer(body), limit)
        reader = pa.ipc.open_stream(pa.py_buffer(body))
        batches = list(reader) or [pa.RecordBatch.from_pylist([], reader.schema)]
        if len(batches) == 1:
            return batches[0]
        for batch in batches:
            batch.validate(full=True)
        if sum(map(len, batches)) > limit:
            raise TooLargeError("The request has too many probes.")
        return pa.concat_batches(batches)
    except (pa.ArrowException, OSError, struct.error, UnicodeError) as error:
        raise InputError(f"The body is not a valid Arrow stream: {error}") from error


def _check_unpacked_size(body: pa.Buffer, limit: int) -> None:
    total = 0
    for count, message in enumerate(pa.ipc.MessageReader.open_stream(body)):
        if count > MAX_MESSAGES:
            raise TooLargeError(f"The stream has more than {MAX_MESSAGES:,} batches. Make them larger.")
        if message.type in ("record batch", "dictionary"):
            total += _unpacked_size(message)
        if total > limit:
            raise TooLargeError(f"The stream unpacks to more than the limit of {limit:,} bytes.")


def _unpacked_size(message: pa.Message) -> int:
    """pyarrow would unpack first and tell afterwards, so this reads the flatbuffer of Arrow's Message.fbs."""
    metadata = memoryview(message.metadata)
    batch = _follow(metadata, struct.unpack_from("<I", metadata)[0], 2)  # Message.header
    if message.type == "dictionary":
        batch = _follow(metadata, batch, 1)  # DictionaryBatch.data
    buffers = _follow(metadata, batch, 2)  # RecordBatch.buffers
    if not buffers:
        return 0
    # Before format version 5, compression was announced elsewhere.
    if message.metadata_version < pa.MetadataVersion.V5 and b"experimental_compression" in bytes(metadata):
        raise InputError("The stream is compressed in Arrow's old, experimental way. Use a newer writer.")
    compressed = _follow(metadata, batch, 3)  # RecordBatch.compression
    (count,) = struct.unpack_from("<I", metadata, buffers)
    total = 0
    for offset, length in struct.iter_unpack("<QQ", metadata[buffers + 4 : buffers + 4 + 16 * count]):
        # A compressed buffer begins with its full length, or with -1 if it was left as it is.
        packed = compressed and length and message.body and offset < message.body.size
        total += max(length, struct.unpack_from("<q", message.body, offset)[0] if packed else 0)
    return total


def _follow(flatbuffer: memoryview, table: int, field: int) -> int:
    """Where a table's field points, or 0 if the table or the field is absent."""
    if not table:
        return 0
    vtable = table - struct.unpack_from("<i", flatbuffer, table)[0]
    slot = 4 + 2 * field
    if slot >= struct.unpack_from("<H", flatbuffer, vtable)[0]:
        return 0
    (offset,) = struct.unpack_from("<H", flatbuffer, vtable + slot)
    return int(table + offset + struct.unpack_from("<I", flatbuffer, table + offset)[0]) if offset else 0
