"""What a real client wrote to a real server, on loopback, is what is read from the capture."""

import os
import subprocess
import sys

import polars as pl
import pytest
from conftest import need, program
from live import eventually, free_port

import coilwarden

BACPYPES = """
import asyncio, sys
from bacpypes3.ipv4.app import NormalApplication
from bacpypes3.local.analog import AnalogValueObject
from bacpypes3.local.device import DeviceObject
from bacpypes3.pdu import IPv4Address

def device(number):
    own = DeviceObject(objectIdentifier=f"device,{number}", objectName=f"unit {number}", maxApduLengthAccepted=206,
        segmentationSupported="segmentedBoth", maxSegmentsAccepted=16)
    return NormalApplication(own, IPv4Address(f"127.0.0.{number}/32:{sys.argv[-number]}"))

async def main():
    client, server, address = device(1), device(2), f"127.0.0.2:{sys.argv[1]}"
    for number in range(100):
        server.add_object(AnalogValueObject(objectIdentifier=f"analog-value,{number}", objectName=f"v{number}",
            presentValue=0.0))
    for value in (21.5, -0.25):
        await client.write_property(address, "analog-value,7", "present-value", value)
    assert len(await client.read_property(address, "device,2", "object-list")) > 100
    assert await client.read_property(address, "analog-value,7", "present-value") == -0.25

asyncio.run(main())
"""
LIBIEC61850 = """
import sys
import pyiec61850.pyiec61850 as iec

model = iec.IedModel_create("BAY1")
node = iec.LogicalNode_create("LLN0", iec.LogicalDevice_create("CTRL", model))
iec.CDC_ASG_create("Limit", iec.toModelNode(node), 0, False)
iec.CDC_ING_create("Delay", iec.toModelNode(node), 0)
iec.CDC_SPC_create("Lamp", iec.toModelNode(node), 0, iec.CDC_CTL_MODEL_DIRECT_NORMAL)
server = iec.IedServer_create(model)
iec.IedServer_setLocalIpAddress(server, "127.0.0.1")
iec.IedServer_start(server, int(sys.argv[1]))
assert iec.IedServer_isRunning(server)
client = iec.IedConnection_create()
iec.IedConnection_connect(client, "127.0.0.1", int(sys.argv[1]))
iec.IedConnection_writeFloatValue(client, "BAY1CTRL/LLN0.Limit.setMag.f", iec.IEC61850_FC_SP, 21.5)
iec.IedConnection_writeInt32Value(client, "BAY1CTRL/LLN0.Delay.setVal", iec.IEC61850_FC_SP, -300)
lamp = iec.ControlObjectClient_create("BAY1CTRL/LLN0.Lamp", client)
iec.ControlObjectClient_operate(lamp, iec.MmsValue_newBoolean(True), 0)
iec.IedConnection_readFloatValue(client, "BAY1CTRL/LLN0.Limit.setMag.f", iec.IEC61850_FC_SP)
iec.IedConnection_close(client)
iec.IedServer_stop(server)
"""


def captured(script, folder, last_value):
    """Its messages, once the last value read has reached the file. The script gets a server's port and a client's."""
    need(os.geteuid() == 0, "capturing needs root")
    port, path = free_port(), folder / "real.pcap"
    command = [program("tcpdump"), "-i", "lo", "--immediate-mode", "-U", "-Z", "root", "-w", path, f"port {port}"]

    def messages_once_whole():
        messages = coilwarden.extract(path).messages
        return [messages] if [last_value] in messages.filter(kind="response")["values"].to_list() else None

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tcpdump:
        try:
            assert "listening" in tcpdump.stderr.readline()
            subprocess.run([sys.executable, "-c", script, str(port), str(free_port())], check=True, timeout=120)
            return eventually(messages_once_whole)[0]
        finally:
            tcpdump.terminate()


def written(messages):
    return messages.filter(pl.col("values").list.len() > 0, kind="request")


@pytest.mark.slow
def test_bacpypes(tmp_path):
    messages = captured(BACPYPES, tmp_path, -0.25)
    assert messages["fault"].count() == 0
    assert "segment acknowledgement" in messages["function_name"]
    assert written(messages).select("source", "points", "values").rows() == [
        ("127.0.0.1", "analog-value:7 present-value", [value]) for value in (21.5, -0.25)
    ]


@pytest.mark.slow
def test_libiec61850(tmp_path):
    messages = captured(LIBIEC61850, tmp_path, 21.5)
    assert messages["fault"].count() == 0
    assert written(messages).select("operation", "points", "values").rows() == [
        ("write", "BAY1CTRL/LLN0$SP$Limit$setMag$f", [21.5]),
        ("write", "BAY1CTRL/LLN0$SP$Delay$setVal", [-300]),
        ("control", "BAY1CTRL/LLN0$CO$Lamp$Oper", [1]),
    ]
