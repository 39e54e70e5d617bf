package egress

import (
	"net/netip"
	"testing"
)

// This dials nothing.
func TestWhichAddressesMayBeDialled(t *testing.T) {
	for address, want := range map[string]struct{ byWildcard, byName, byAdministrator bool }{
		"203.0.113.7":        {true, true, true},
		"10.0.0.1":           {false, true, true},
		"100.64.0.1":         {false, true, true},
		"::ffff:127.0.0.1":   {false, true, true},
		"2002:a00:1::":       {false, true, true},
		"0.0.0.0":            {false, false, true},
		"169.254.7.7":        {false, false, false},
		"64:ff9b::a9fe:0707": {false, false, false},
		"fe80::7%eth0":       {false, false, false},
	} {
		parsed := netip.MustParseAddr(address)
		got := want
		got.byWildcard = vetAddress("h", parsed, false) == nil
		got.byName = vetAddress("h", parsed, true) == nil
		got.byAdministrator = NoLinkLocal("tcp", netip.AddrPortFrom(parsed, 443).String(), nil) == nil
		if got != want {
			t.Errorf("%s: got %+v, want %+v", address, got, want)
		}
	}
}
