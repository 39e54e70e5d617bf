// Package egress is the one guard on the addresses that the host dials for others: plugins, sources and kubeconfigs.
// It calls no other package of the host, and holds no lock.
package egress

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"
)

var (
	// internal lists what netip does not call private, but is not on the internet either.
	internal = []netip.Prefix{
		netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"), netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("240.0.0.0/4"), netip.MustParsePrefix("fec0::/10"), netip.MustParsePrefix("64:ff9b:1::/48"),
		netip.MustParsePrefix("::/96"),
	}
	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")
	nat64       = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour   = netip.MustParsePrefix("2002::/16")
)

var serviceAddress = regexp.MustCompile(`\.svc(\.cluster\.local)?\.?:\d+$`)

const needsNamedGrant = "needs a grant that names it with no wildcard, or that ends in .{namespace}.svc"

// DialTimeout bounds the making of one connection.
const DialTimeout = 15 * time.Second

// Refused is an address that the rules forbid.
type Refused struct{ message string }

func (r *Refused) Error() string { return r.message }

// Refuse returns a [Refused].
func Refuse(format string, args ...any) error { return &Refused{fmt.Sprintf(format, args...)} }

// plain returns the IPv4 address that an IPv6 one stands for, if it does.
func plain(address netip.Addr) netip.Addr {
	address = address.Unmap().WithZone("")
	bytes := address.As16()
	switch {
	case nat64.Contains(address):
		return netip.AddrFrom4([4]byte(bytes[12:]))
	case sixToFour.Contains(address):
		return netip.AddrFrom4([4]byte(bytes[2:6]))
	}
	return address
}

// NoLinkLocal is the Control of a [net.Dialer], for what an administrator has named: a kubeconfig's server, or a source.
func NoLinkLocal(_, hostPort string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(hostPort)
	if err != nil || plain(target.Addr()).IsLinkLocalUnicast() {
		return Refuse("%s is a link-local address, which is never dialled", hostPort)
	}
	return nil
}

// vetAddress refuses link-local addresses, where clouds serve credentials, and unless the grant named the host or
// its namespace, all that lie inside the network.
func vetAddress(host string, address netip.Addr, named bool) error {
	address = plain(address)
	switch {
	case address.IsLinkLocalUnicast() || address.IsMulticast() || address.IsUnspecified() || thisNetwork.Contains(address):
		return Refuse("%s is at %s; link-local, multicast and unspecified addresses are never allowed", host, address)
	case named:
	case address.IsLoopback() || address.IsPrivate() || slices.ContainsFunc(internal, func(p netip.Prefix) bool { return p.Contains(address) }):
		return Refuse("%s has a private address (%s), so it %s", host, address, needsNamedGrant)
	}
	return nil
}

// Dialer connects plugins. The zero value uses the system's resolver and network.
type Dialer struct {
	// ConnectTo maps a host:port to the one that the administrator wants dialled in its place.
	ConnectTo map[string]string

	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Connect func(ctx context.Context, network, address string) (net.Conn, error)
}

func (d Dialer) lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	if d.Resolve != nil {
		return d.Resolve(ctx, host)
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// DialUnchecked is for a proxy, which the administrator chose.
func (d Dialer) DialUnchecked(ctx context.Context, network, address string) (net.Conn, error) {
	if d.Connect != nil {
		return d.Connect(ctx, network, address)
	}
	return (&net.Dialer{Timeout: DialTimeout}).DialContext(ctx, network, address)
}

// Dial dials the very address that it checked, so that a second DNS answer cannot change it.
func (d Dialer) Dial(ctx context.Context, hostPort string, named bool) (net.Conn, error) {
	const fallbackAfter = 3 * time.Second
	if other, isMapped := d.ConnectTo[strings.ToLower(hostPort)]; isMapped {
		if !named && serviceAddress.MatchString(strings.ToLower(hostPort)) { // or it would fail only once it is in the cluster
			return nil, Refuse("%s is a Service, so it %s", hostPort, needsNamedGrant)
		}
		hostPort, named = other, true
	}
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	addresses, err := d.lookup(ctx, host)
	if err != nil {
		return nil, err
	}
	var refusal, failure error
	for i, address := range addresses {
		if err := vetAddress(host, address, named); err != nil {
			refusal = err
			continue
		}
		timeout := DialTimeout
		if i < len(addresses)-1 {
			timeout = fallbackAfter
		}
		attempt, cancel := context.WithTimeout(ctx, timeout)
		conn, err := d.DialUnchecked(attempt, "tcp", net.JoinHostPort(address.Unmap().String(), port))
		cancel()
		if err == nil {
			return conn, nil
		}
		failure = err
	}
	switch {
	case failure != nil:
		return nil, failure
	case refusal != nil:
		return nil, refusal
	}
	return nil, errors.New(host + " has no address")
}

// VetProxied checks what it can of a host that the proxy will dial. Behind a proxy, names often do not resolve here.
func (d Dialer) VetProxied(ctx context.Context, host string, named bool) error {
	addresses, _ := d.lookup(ctx, host)
	for _, address := range addresses {
		if err := vetAddress(host, address, named); err != nil {
			return err
		}
	}
	return nil
}

// CheckHost refuses a host that the grants would read otherwise than the dialer: an IPv6 zone as labels of a name,
// or Unicode folded in another way.
func CheckHost(host string) error {
	if strings.ContainsFunc(host, func(r rune) bool { return r == '%' || r > unicode.MaxASCII }) {
		return Refuse("a host must be ASCII, with no IPv6 zone; write an international name in its xn-- form")
	}
	return nil
}

// NewDialer checks what is to be dialled in place of what.
func NewDialer(connectTo map[string]string) (Dialer, error) {
	d := Dialer{ConnectTo: map[string]string{}}
	for from, to := range connectTo {
		for _, address := range []string{from, to} {
			if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" {
				return d, fmt.Errorf("cannot connect %s to %s: write both as HOST:PORT", from, to)
			}
		}
		d.ConnectTo[strings.ToLower(from)] = to
	}
	return d, nil
}

// Roots returns the system's certificate authorities and those of a PEM bundle. It is nil if the bundle holds none.
func Roots(bundle string) *x509.CertPool {
	system, _ := x509.SystemCertPool() // a machine may have none
	roots := cmp.Or(system, x509.NewCertPool())
	if !roots.AppendCertsFromPEM([]byte(bundle)) {
		return nil
	}
	return roots
}
