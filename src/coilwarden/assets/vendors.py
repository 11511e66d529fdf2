"""Who made a network card, and which MAC addresses belong to no card."""

from functools import lru_cache

_LOCALLY_ADMINISTERED = 1 << 41
# How the addresses start that VRRP, HSRP and GLBP move between routers.
_VIRTUAL_PREFIXES = ("00005e0001", "00005e0002", "00000c07ac", "00000c9ff", "000573a00", "0007b4")


def is_virtual_router(mac: int) -> bool:
    return f"{mac:012x}".startswith(_VIRTUAL_PREFIXES)


@lru_cache(maxsize=4096)
def _registered(prefix: int) -> str | None:
    import netaddr  # its list of the IEEE's assignments takes a tenth of a second to load

    try:
        return str(netaddr.OUI(prefix).registration().org).rstrip(", ")
    except netaddr.NotRegisteredError:
        return None


def vendor_of(mac: int) -> str | None:
    return None if not mac or mac & _LOCALLY_ADMINISTERED else _registered(mac >> 24)
