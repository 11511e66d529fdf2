"""Other people's clients and servers on loopback, captured with tcpdump. What a client wrote is what must be read."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import pytest
from conftest import need, program
from live import eventually, free_port

import coilwarden

pytestmark = pytest.mark.slow
LOOPBACK = "127.0.0.1"
END = b"the end of the capture"


def started(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options))
    stack.callback(process.terminate)
    return process


def listens(port):
    with suppress(OSError), socket.create_connection((LOOPBACK, port)):
        return True


@contextmanager
def captured(port, path):
    need(os.geteuid() == 0, "capturing needs root")
    with ExitStack() as stack:
        options = "-i", "lo", "-U", "--immediate-mode", "-B", 65_536, "-Z", "root", "-w", path
        tcpdump = started(stack, program("tcpdump"), *options, f"port {port}", stderr=subprocess.PIPE)
        assert b"listening" in tcpdump.stderr.readline()
        yield stack
        with socket.socket(type=socket.SOCK_DGRAM) as marker:
            marker.sendto(END, (LOOPBACK, port))
        eventually(lambda: END in path.read_bytes())


def values_in(path, protocol, operation):
    messages = coilwarden.extract(path).messages
    assert set(messages["protocol"]) == {protocol}
    assert messages["fault"].count() == 0
    return messages.filter(messages["values"].list.len() > 0, operation=operation).select("points", "values").rows()


async def talk_opcua(port, wave):
    from asyncua import Client, Server, ua

    class Changes(asyncio.Queue):
        def datachange_notification(self, node, value, data):
            self.put_nowait(value)

    server, url, changes = Server(), f"opc.tcp://{LOOPBACK}:{port}", Changes()
    await server.init()
    server.set_endpoint(url)
    for name, value in {"Level": 0.0, "Wave": [0.0], "Trim": ua.Variant(0, ua.VariantType.Int16)}.items():
        await (await server.nodes.objects.add_variable(f"ns=1;s={name}", f"1:{name}", value)).set_writable()
    await server.nodes.objects.add_method("ns=1;s=Start", "1:Start", lambda *_: [], [ua.VariantType.Double], [])
    async with server, Client(url, timeout=60, watchdog_intervall=600) as client:
        level = client.get_node("ns=1;s=Level")
        await (await client.create_subscription(10, changes)).subscribe_data_change(level)
        await level.write_value(12.25)
        while await changes.get() != 12.25:
            pass
        await client.get_node("ns=1;s=Trim").write_value(-7, ua.VariantType.Int16)
        await client.get_node("ns=1;s=Wave").write_value(wave)
        await client.get_node("ns=1;s=Wave").read_value()
        await client.nodes.objects.call_method(client.get_node("ns=1;s=Start").nodeid, 2.5)
        with pytest.raises(ua.uaerrors.BadUserAccessDenied):
            await client.nodes.objects.add_variable(1, "Extra", 1.0)


def test_asyncua(tmp_path):
    port, path, wave = free_port(), tmp_path / "opcua.pcap", [number / 4 for number in range(20_000)]
    with captured(port, path):
        asyncio.run(talk_opcua(port, wave))
    level, chunked = ("ns=1;s=Level", [12.25]), ("ns=1;s=Wave[0-19999]", wave)
    assert values_in(path, "opcua", "write") == [level, ("ns=1;s=Trim", [-7]), chunked]
    assert values_in(path, "opcua", "read")[-2:] == [level, chunked]
    assert values_in(path, "opcua", "control") == [("ns=1;s=Start", [2.5])]
    assert [each.kind for each in coilwarden.detect(path).alerts] == ["node-change"]


def test_cpppo(tmp_path):
    client = pytest.importorskip("cpppo.server.enip.client")  # it brings a licensing library, so it is no requirement
    port, path, counts = free_port(), tmp_path / "enip.pcap", [1, -2, 70_000]
    operations = ["Level=(REAL)12.25", "Counts[2-4]=(DINT)1,-2,70000", "Level", "Counts[2-4]"]
    with captured(port, path) as stack:
        server = sys.executable, "-m", "cpppo.server.enip", "--no-udp", "--address", f"{LOOPBACK}:{port}"
        started(stack, *server, "Level=REAL", "Counts=DINT[9]", stderr=subprocess.DEVNULL)
        eventually(lambda: listens(port))
        for how in ({}, {"fragment": True}, {"multiple": 500}):
            with client.connector(LOOPBACK, port, timeout=60) as connection:
                failures, _ = connection.process(client.parse_operations(operations), timeout=60, **how)
            assert failures == 0
    apart = [("Level", [12.25]), ("Counts[2-4]", counts)]
    assert values_in(path, "enip", "read") == 2 * apart
    packed = ("Level, Counts[2-4], Level, Counts[2-4]", [12.25, *counts])
    assert values_in(path, "enip", "write") == 2 * apart + 2 * [packed]


@pytest.mark.parametrize("version", [3, 4, 5])
def test_mosquitto_and_paho(version, tmp_path):
    from paho.mqtt.client import CallbackAPIVersion, Client

    port, path, received = free_port(), tmp_path / "mqtt.pcap", []
    payloads = {"plant/level": "12.25", "plant/tank": '{"flow": -3, "open": true}', "plant/speed": "1.5e3"}
    with captured(port, path) as stack:
        started(stack, program("mosquitto"), "-p", port, stderr=subprocess.DEVNULL)
        eventually(lambda: listens(port))
        client = Client(CallbackAPIVersion.VERSION2, "gateway", protocol=version)
        client.on_message = lambda *arguments: received.append(arguments[-1])
        client.connect(LOOPBACK, port)
        client.subscribe("plant/#", 2)
        for quality, (topic, payload) in enumerate(payloads.items()):
            client.publish(topic, payload, quality)
        eventually(lambda: not client.loop(0.05) and len(received) == len(payloads))
        client.disconnect()
    sent = [("plant/level", [12.25]), ("plant/tank#flow, plant/tank#open", [-3, 1]), ("plant/speed", [1500])]
    assert values_in(path, "mqtt", "write") == sent
    assert values_in(path, "mqtt", "read") == sent
