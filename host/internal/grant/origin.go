package grant

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
)

const (
	namespaceVariable = "{namespace}"
	// tcpScheme is that of an address, which has none.
	tcpScheme = "tcp"
)

var (
	originPattern  = regexp.MustCompile(`^(https?)://(\[[0-9a-f:.]+\]|[^:/?#@\[\]]+)(?::(\d{1,5}))?/?$`)
	addressPattern = regexp.MustCompile(`^(\[[0-9a-f:.]+\]|[^:/?#@\[\]]+):(\d{1,5})$`)
	labelPattern   = regexp.MustCompile(`^(\*|([a-z0-9_-]|\{namespace\})+)$`)
	defaultPorts   = map[string]string{"http": "80", "https": "443"}
)

type origin struct {
	scheme, port string
	labels       []string
}

func newOrigin(scheme, host, port string) origin {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return origin{scheme, cmp.Or(port, defaultPorts[scheme]), strings.Split(host, ".")}
}

// parseOrigin returns the zero origin for [abi.AnyOrigin].
func parseOrigin(text string) (origin, error) {
	if text == abi.AnyOrigin {
		return origin{}, nil
	}
	if parts := originPattern.FindStringSubmatch(strings.ToLower(text)); parts != nil && text[:len(parts[1])] == parts[1] {
		if o, isValid := patternOf(parts[1], parts[2], parts[3]); isValid {
			return o, nil
		}
	}
	return origin{}, fmt.Errorf("%q is not an origin such as https://api.example.com or https://*.example.com:8443", text)
}

// parseAddress is parseOrigin for host:port.
func parseAddress(text string) (origin, error) {
	if text == abi.AnyOrigin {
		return origin{}, nil
	}
	if parts := addressPattern.FindStringSubmatch(strings.ToLower(text)); parts != nil {
		if o, isValid := patternOf(tcpScheme, parts[1], parts[2]); isValid {
			return o, nil
		}
	}
	return origin{}, fmt.Errorf("%q is not an address such as db.example.com:5432 or *.{namespace}.svc:5432", text)
}

func patternOf(scheme, host, port string) (_ origin, isValid bool) {
	o := newOrigin(scheme, strings.Trim(host, "[]"), port)
	return o, host[0] == '[' || !slices.ContainsFunc(o.labels, func(label string) bool { return !labelPattern.MatchString(label) })
}

// allowsPrivate reports whether a pattern names one host, or only Services of the object's namespace.
func (o origin) allowsPrivate() bool {
	isService := strings.HasSuffix(strings.Join(o.labels, "."), "."+namespaceVariable+".svc")
	return o.labels != nil && (isService || !slices.Contains(o.labels, wildcard))
}

func (o origin) covers(other origin, namespace string) bool {
	return o.labels == nil || o.scheme == other.scheme && o.port == other.port && slices.EqualFunc(o.labels, other.labels, func(pattern, label string) bool {
		if strings.Contains(pattern, namespaceVariable) && namespace == "" {
			return false
		}
		return pattern == wildcard && label != "" || strings.ReplaceAll(pattern, namespaceVariable, namespace) == label
	})
}

// originsOf returns the valid patterns of the http rules, and addressesOf those of the tcp rules.
func originsOf(grants v1alpha1.Grants) (patterns []origin) {
	for _, rule := range grants.HTTP {
		if pattern, err := parseOrigin(rule.Origin); err == nil {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

func addressesOf(grants v1alpha1.Grants) (patterns []origin) {
	for _, rule := range grants.TCP {
		if pattern, err := parseAddress(rule.Address); err == nil {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

func allowsOrigin(patterns []origin, target origin, namespace string) (allowed, private bool) {
	for _, pattern := range patterns {
		if pattern.covers(target, namespace) {
			allowed = true
			private = private || pattern.allowsPrivate()
		}
	}
	return allowed, private
}

func coversOrigin(granted v1alpha1.Grants, asked string) bool {
	target, err := parseOrigin(asked)
	allowed, _ := allowsOrigin(originsOf(granted), target, namespaceVariable)
	return err == nil && allowed
}

func coversAddress(granted v1alpha1.Grants, asked string) bool {
	target, err := parseAddress(asked)
	allowed, _ := allowsOrigin(addressesOf(granted), target, namespaceVariable)
	return err == nil && allowed
}

// HTTP checks a URL for an object in a namespace, and reports whether its host may have a private address.
func (s Set) HTTP(u *url.URL, namespace string) (private bool, err error) {
	target := newOrigin(u.Scheme, u.Hostname(), u.Port())
	asked, _ := allowsOrigin(originsOf(s.asked), target, namespace)
	granted, private := allowsOrigin(originsOf(s.granted), target, namespace)
	if !asked || !granted {
		text := u.Scheme + "://" + u.Host
		return false, s.deny("reach "+text, asked, "http", v1alpha1.HTTPGrant{Origin: text})
	}
	return private, nil
}

// TCP is [Set.HTTP] for a connection.
func (s Set) TCP(host, port, namespace string) (private bool, err error) {
	target := newOrigin(tcpScheme, host, port)
	asked, _ := allowsOrigin(addressesOf(s.asked), target, namespace)
	granted, private := allowsOrigin(addressesOf(s.granted), target, namespace)
	if !asked || !granted {
		address := net.JoinHostPort(host, port)
		return false, s.deny("connect to "+address, asked, "tcp", v1alpha1.TCPGrant{Address: address})
	}
	return private, nil
}
