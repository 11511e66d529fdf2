"""Whether each machine is who it says: addresses that change hands, forged ARP and DHCP, and what devices say."""
