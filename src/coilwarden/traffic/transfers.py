"""A transfer is the data that one connection carried for a while.

A new one starts with each batch, and at each packet that one of its flags is about. So its flags and the sums of its
bytes are the same however the traffic is batched.
"""

from coilwarden.base.arrays import layout
from coilwarden.traffic.devices import ENDS

SMALL_BYTES = 16_384  # in both directions together: a login with its key exchange takes less

TRANSFER = layout(
    ends=ENDS,  # from the client to the server
    number="i8",  # with `time_us`, of its first packet
    time_us="i8",
    last_us="i8",
    client_bytes="i8",  # what a client sends unanswered counts once the answer comes
    server_bytes="i8",
    connection="i4",  # the tracker's slot
    is_guessed="?",  # as a contact's
    is_new_minute="?",  # its connection goes on in another minute of the clock
    is_first_request="?",  # of a TCP connection whose start was seen
    has_grown="?",  # its connection has just passed SMALL_BYTES
)
