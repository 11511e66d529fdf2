"""The records that the stream decoder and the protocol modules share."""

from coilwarden.base.arrays import layout
from coilwarden.base.hash_table import FIRST_SLOT, NODE
from coilwarden.traffic.point_names import MAX_NAME_BYTES
from coilwarden.traffic.records import MESSAGE, SPAN, STATEMENT

MAX_OPEN_REQUESTS = 16_384
MAX_ASKED_SPANS = 1 << 18  # of all open requests together
MAX_SESSION_ENTRIES = 1 << 18
MAX_STACK_ENTRIES = 4096
MAX_REMEMBERED_NAMES = 1 << 18  # a name that was forgotten is only worked out, and handed to Python, again

# A batch ends once it is past one of these, and has spare room for the packet that takes it there.
BATCH_MESSAGES, SPARE_MESSAGES = 65_536, 16_384
BATCH_SPANS, SPARE_SPANS = 131_072, 98_304
BATCH_VALUES, SPARE_VALUES = 1_048_576, 655_360
BATCH_NAMES, SPARE_NAMES = 1024, 8192
BATCH_STATEMENTS, SPARE_STATEMENTS = 1024, 1024

SIDE = layout(
    base="i8",  # the sequence number at the start of the window
    first_sequence="i8",
    unfinished_sequence="i8",  # where a long frame may start, if no start is known
    last_asked_us="i8",  # for the protocol, with the next two: its latest request, and how many are open
    last_transaction="i4",
    unanswered="i4",
    passed_bytes="i4",  # how far before the base every byte is known to have been seen
    extent="i4",
    held_bytes="i4",  # in the window, and in no frame yet
    long_slot="i4",  # of the buffers that it has borrowed for a long frame, or 0
    assembled="i4",  # for the protocol: how much of a message that spans frames is in `assembly`
    skip_bytes="i4",  # set by the protocol: the rest of a frame that is too long to hold, and of which it has the start
    next_segment="u1",  # for the protocol
    started="?",
    at_boundary="?",  # a frame starts at the base
    lost="?",  # bad bytes were recorded, and no frame has been found since
    has_asked="?",  # see roles.py
    has_answered="?",
)

# A TCP connection, or the datagrams or frames between two ends. `sides` go by a packet's `way`.
STREAM = layout(
    sides=(SIDE, 2),
    identity="i8",  # a hash that no other stream has had
    protocol="u1",  # 0 if the industrial port turned out to be a client's
    reported_protocol="u1",  # the same, unless that is another framing of a protocol
    client_way="u1",  # a protocol may overrule it by content
    ways="u1",  # a bit for each direction that was seen
    saw_handshake="?",
    spoke="?",  # it has given a message
    closed="?",
)

# A request that waits for its response.
ASKED = layout(
    number="i8",
    time_us="i8",
    first_span="i8",  # counts on past the end of the ring `asked_spans`
    span_count="i4",
    subfunction="i4",
    unit="i4",
    function="i2",
    operation="u1",
)

_SESSION_ENTRY = layout(numbers=("i8", 4), is_kept="?")
_NEW_NAME = layout(address="i8", length="i4", letters=("u1", MAX_NAME_BYTES))

# `out`, to every protocol module.
DECODED = layout(
    message_count="i8",
    span_count="i8",
    value_count="i8",
    name_count="i8",
    statement_count="i8",
    reads_headers="?",  # of frames that the snap length cut
    is_overfull="?",  # the current message has more points than there is room for
    overfull_messages="i8",
    streams_begun="i8",
    lost_bytes="i8",
    repeated_segments="i8",
    link_frames="i8",  # that are not IP, and went to a protocol
    asked_span_end="i8",
    stack=("i8", MAX_STACK_ENTRIES),  # for nested structures, since kernels cannot recurse
    text_length="i8",
    text=("u1", MAX_NAME_BYTES),
    requests=(NODE, FIRST_SLOT + MAX_OPEN_REQUESTS),
    asked=(ASKED, FIRST_SLOT + MAX_OPEN_REQUESTS),  # row 0 stays empty, for a response with no request
    messages=(MESSAGE, BATCH_MESSAGES + SPARE_MESSAGES),
    spans=(SPAN, BATCH_SPANS + SPARE_SPANS),
    values=("f8", BATCH_VALUES + SPARE_VALUES),
    asked_spans=(SPAN, MAX_ASKED_SPANS),
    statements=(STATEMENT, BATCH_STATEMENTS + SPARE_STATEMENTS),
    new_names=(_NEW_NAME, BATCH_NAMES + SPARE_NAMES),
    names=(NODE, FIRST_SLOT + MAX_REMEMBERED_NAMES),
    addresses=("i8", FIRST_SLOT + MAX_REMEMBERED_NAMES),  # of `names`
    sessions=(NODE, FIRST_SLOT + MAX_SESSION_ENTRIES),
    session_entries=(_SESSION_ENTRY, FIRST_SLOT + MAX_SESSION_ENTRIES),
)
