"""tshark as an oracle."""

import subprocess

from conftest import program


def fields_by_frame(path, display_filter, fields, *options):
    """For each frame that matches, every occurrence of each field, as texts."""
    command = [program("tshark"), "-n", "-r", path, "-Y", display_filter, "-Tfields", "-Eaggregator=|", *options]
    command += [f"-e{field}" for field in ("frame.number", *fields)]
    lines = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).splitlines()
    rows = (line.split("\t") for line in lines)
    return {
        int(frame): {field: cell.split("|") if cell else [] for field, cell in zip(fields, cells, strict=True)}
        for frame, *cells in rows
    }


def bit_numbers(bit_strings, paddings):
    """IEC 61850's bit strings as numbers. Qualities, which have 13 bits, are no values, and nor are long strings."""
    sized = [
        (8 * len(bytes.fromhex(bits)) - int(unused), bits, int(unused))
        for bits, unused in zip(bit_strings, paddings, strict=True)
    ]
    return [int(bits, 16) >> unused for size, bits, unused in sized if size != 13 and 0 < size <= 32]


def rows_by_frame(messages, protocol):
    rows = {}
    for row in messages.filter(protocol=protocol).iter_rows(named=True):
        rows.setdefault(row["frame"], []).append(row)
    return rows
