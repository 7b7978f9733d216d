"""The lines that hold sharing to what is declared. Without any one of them, the analysis alone must not pass."""

from tests.mutation.expected import Case

IN_FILTER = "an outside speaker may announce anything"
OUT_FILTER = "a gateway hears of networks that it does not serve, and of peers"
TARGETS = "an outside speaker may send another tenant's route target"
LIMIT = "an outside speaker may fill the tables"
PEER = "a tenant takes all of its peer's routes"
FOREIGN = "a session takes, or is told, another tenant's prefix"
GUARD = "a service may call its users, or a gateway reach a peer"
RELAY = "hosts get no lease"

_ROUTE_MAPS = [
    Case("drop", r"router bgp .* route-map fabctl\.\S+\.in4 in$", IN_FILTER),
    Case("drop", r"router bgp .* route-map fabctl\.\S+\.(internet|office)\.out4 out$", OUT_FILTER),
    Case("drop", r"route-map fabctl\.\S+\.in[46] permit \d+ > match ip", IN_FILTER),
    Case("swap add", r"ip prefix-list (fabctl\.\S+\.out4) .*permit 10\.\S+ => (seq|ip prefix-list \1 )", FOREIGN),
    Case("drop", r"router bgp .* maximum-(routes|prefix) 1000", LIMIT),
]
_ACLS = Case("drop", r"interface \S+ > ip .*access-group fabctl\.(models\.|\S+_\d+\.)", GUARD)

LIMITS = {
    "eos": [
        *_ROUTE_MAPS,
        _ACLS,
        Case("drop", r"route-map \S+ permit \d+ > set extcommunity", TARGETS),
        Case("drop", r"router bgp .* > route-target import evpn route-map fabctl\.acme\.", PEER),
        Case("drop", r"interface \S+ > ip helper-address", RELAY),
    ],
    "nxos": [
        *_ROUTE_MAPS,
        _ACLS,
        Case("drop", r"vrf context acme > .* > import map", PEER),
        Case("drop", r"interface \S+ > ip dhcp relay address", RELAY),
    ],
    "linux": [*_ROUTE_MAPS, Case("drop", r"router bgp \d+ vrf acme > .* > import vrf route-map", PEER)],
    "nvue": [
        Case("drop", r"nv set vrf .* ipv4-unicast policy inbound route-map", IN_FILTER),
        Case("drop", r"nv set vrf .* ipv4-unicast policy outbound route-map \S+_(internet|office)_", OUT_FILTER),
        Case("drop", r"nv set vrf .* prefix-limits inbound maximum", LIMIT),
        Case("drop", r"nv set vrf acme .* route-import from-vrf route-map", PEER),
    ],
}
