"""What usually runs on a port or an EtherType. A name here says nothing of whether it is decoded."""

INDUSTRIAL_PORTS = {
    102: "ISO transport",
    789: "Crimson", 802: "Modbus over TLS", 1153: "ANSI C12.22", 1502: "TriStation", 1628: "LonWorks",
    1629: "LonWorks", 1740: "CODESYS", 1741: "CODESYS", 1742: "CODESYS", 1743: "CODESYS", 1911: "Niagara Fox",
    1962: "PCWorx", 2221: "EtherNet/IP over TLS", 2222: "EtherNet/IP I/O", 2455: "CODESYS", 3671: "KNXnet/IP",
    3782: "MMS over TLS", 4059: "DLMS", 4712: "C37.118", 4713: "C37.118", 4840: "OPC UA", 4843: "OPC UA over TLS",
    4911: "Niagara Fox", 5006: "MELSEC", 5007: "MELSEC", 5094: "HART-IP", 5560: "MELSEC", 5561: "MELSEC",
    5562: "MELSEC", 8193: "FOCAS", 8883: "MQTT over TLS", 9600: "FINS", 11740: "CODESYS", 18245: "SRTP",
    18246: "EGD", 18507: "DeltaV",
    19998: "IEC-104 over TLS", 19999: "DNP3 over TLS", 20256: "PCOM", 20547: "ProConOS", 34962: "PROFINET",
    34963: "PROFINET", 34964: "PROFINET", 34980: "EtherCAT", 44818: "EtherNet/IP", 47808: "BACnet", 48898: "ADS",
    48899: "ADS",
}  # fmt: skip

GENERAL_PORTS = {
    20: "FTP data", 21: "FTP", 22: "SSH", 23: "Telnet", 25: "SMTP", 53: "DNS", 67: "DHCP", 68: "DHCP", 69: "TFTP",
    80: "HTTP", 88: "Kerberos", 110: "POP3", 111: "RPC", 123: "NTP", 135: "RPC", 137: "NetBIOS", 138: "NetBIOS",
    139: "NetBIOS", 143: "IMAP", 161: "SNMP", 162: "SNMP", 319: "PTP", 320: "PTP", 389: "LDAP", 443: "HTTPS",
    445: "SMB", 465: "SMTP", 500: "IKE", 514: "syslog", 520: "RIP", 546: "DHCPv6", 547: "DHCPv6", 587: "SMTP",
    631: "IPP", 636: "LDAP", 993: "IMAP", 1433: "SQL Server", 1521: "Oracle", 1812: "RADIUS", 1883: "MQTT",
    1900: "SSDP", 1985: "HSRP", 2049: "NFS", 3306: "MySQL", 3389: "RDP", 3702: "WS-Discovery", 4500: "IPsec",
    5353: "mDNS", 5355: "LLMNR", 5432: "PostgreSQL", 5900: "VNC", 5985: "WinRM", 5986: "WinRM", 6514: "syslog",
    8080: "HTTP", 8443: "HTTPS",
}  # fmt: skip

TFTP_PORT = 69
# On TCP, where a password opens a shell, a desktop or files.
LOGIN_PORTS = (21, 22, 23, 139, 445, 512, 513, 990, 992, 2323, 3389, 4899, 5631, *range(5900, 5910), 5985, 5986)
# Remote access and file sharing: those, and Windows RPC, NFS, rsync, VNC's web client, TeamViewer and AnyDesk.
REMOTE_TCP_PORTS = (*LOGIN_PORTS, 135, 514, 873, 2049, 5800, 5938, 7070)
REMOTE_UDP_PORTS = (TFTP_PORT, 2049, 3389)
# On TCP, what programs often listen on, from web servers to the handlers of reverse shells.
COMMON_LISTENERS = (1080, 1337, 3128, 4443, 4444, 5555, 6666, 6667, 8000, 8081, 8888, 9001, 9999, 31337, 50050)

INDUSTRIAL_ETHER_TYPES = {
    0x8892: "PROFINET", 0x88A4: "EtherCAT", 0x88AB: "POWERLINK", 0x88B8: "GOOSE", 0x88B9: "GSE management",
    0x88BA: "Sampled Values", 0x88CD: "SERCOS III", 0x890F: "CC-Link IE", 0xB62C: "OPC UA PubSub",
}  # fmt: skip

ORDINARY_ETHER_TYPES = {
    0x0000: "LLC", 0x0806: "ARP", 0x0842: "Wake-on-LAN", 0x8035: "RARP", 0x80E1: "DLR", 0x8808: "flow control",
    0x8809: "LACP", 0x888E: "802.1X", 0x88CC: "LLDP", 0x88E3: "MRP", 0x88F7: "PTP", 0x88FB: "PRP supervision",
    0x8902: "CFM", 0x9000: "loopback test",
}  # fmt: skip
