"""A real Modbus server and client, a real capture program and a real rsyslog, all on loopback."""

import os
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest
from conftest import need, program
from live import eventually, fetch, free_port, running
from pymodbus.client import ModbusTcpClient

SERVER = """
import sys
from pymodbus.server import StartTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice
device = SimDevice(1, [SimData(0, count=20, values=7, datatype=DataType.REGISTERS)])
StartTcpServer(device, address=("127.0.0.1", int(sys.argv[1])))
"""
RSYSLOG = """
global(workDirectory="{folder}")
module(load="imtcp")
input(type="imtcp" address="127.0.0.1" port="{port}")
template(name="parts" type="string" string="%protocol-version% %syslogseverity-text% %app-name% %msgid% %msg%\\n")
local0.* action(type="omfile" file="{folder}/syslog" template="parts")
"""


def started(stack, *command):
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    stack.callback(process.terminate)


@pytest.mark.parametrize("capturer", ["tcpdump", "dumpcap"])
def test_learn_then_one_write_from_a_new_address_is_one_alert(capturer, browser, tmp_path):
    need(os.geteuid() == 0, "capturing needs root")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / capturer).symlink_to(program(capturer))
    port, syslog_port, done = free_port(), free_port(), threading.Event()
    (tmp_path / "rsyslog.conf").write_text(RSYSLOG.format(folder=tmp_path, port=syslog_port))
    (tmp_path / "syslog").touch()
    with ExitStack() as stack:
        started(stack, program("rsyslogd"), "-n", "-f", tmp_path / "rsyslog.conf", "-i", tmp_path / "pid")
        started(stack, sys.executable, "-c", SERVER, str(port))
        master = ModbusTcpClient("127.0.0.1", port=port, source_address=("127.0.0.10", 0))
        eventually(master.connect)
        stack.callback(master.close)

        def poll():
            while not done.wait(0.05):
                master.read_holding_registers(0, count=4)

        (poller := threading.Thread(target=poll)).start()
        stack.callback(poller.join)
        stack.callback(done.set)
        options = [
            "-f",
            f"tcp port {port}",
            "--port",
            f"modbus={port}",
            "--syslog",
            f"tcp://127.0.0.1:{syslog_port}",
            "--listen",
            "0",
        ]
        environment = os.environ | {"PATH": str(tmp_path / "bin")}
        sensor = stack.enter_context(
            running(tmp_path, "watch", "-i", "lo", "--learn-for", "3s", *options, env=environment)
        )
        eventually(lambda: "Detecting from now on" in sensor.said)
        with ModbusTcpClient("127.0.0.1", port=port, source_address=("127.0.0.66", 0)) as rogue:
            assert not rogue.write_register(2, 999).isError()

        sentence = "127.0.0.66, never a master before, wrote holding register 2 on 127.0.0.1"
        eventually((tmp_path / "syslog").read_text)
        browser.get(sensor.link)
        assert ("1 incident\n" in browser.page_source.replace("</p>", "\n"), sentence in browser.page_source) == (
            True,
            True,
        )
        browser.get("about:blank")
        eventually(lambda: fetch(sensor.url + "healthz")[0] == 200)
    line, last = (tmp_path / "syslog").read_text().splitlines()
    assert "The sensor has stopped" in last
    assert (line.startswith("1 err coilwarden alert"), sentence in line) == (True, True)
    assert (sensor.process.returncode, "dropped 0" in sensor.said, (tmp_path / "coilwarden.model").exists()) == (
        0,
        True,
        True,
    )
