package grant

import (
	"net"
	"net/url"
	"testing"

	"github.com/stagehost/stagehost/api/v1alpha1"
)

func TestAddressesAndWhetherTheyMayBePrivate(t *testing.T) {
	const denied, public, private = "denied", "public", "private"
	for _, c := range []struct{ pattern, address, want string }{
		{"db.example.com:5432", "DB.example.com.:5432", private},
		{"db.example.com:5432", "db.example.com:5433", denied},
		{"*.example.com:5432", "db.example.com:5432", public},
		{"*.example.com:5432", "a.db.example.com:5432", denied},
		{"*.{namespace}.svc:5432", "db.shop.svc:5432", private},
		{"*.*.{namespace}.svc:5432", "db-0.db.shop.svc:5432", private},
		{"*.{namespace}.svc:5432", "db.other.svc:5432", denied},
		{"*.*.svc:5432", "db.shop.svc:5432", public},
		{"*.x{namespace}.svc:5432", "db.xshop.svc:5432", public},
		{"*.{namespace}.svc.example.com:5432", "db.shop.svc.example.com:5432", public},
		{"[::1]:5432", "[::1]:5432", private},
	} {
		grants := v1alpha1.Grants{TCP: []v1alpha1.TCPGrant{{Address: c.pattern}}, HTTP: []v1alpha1.HTTPGrant{{Origin: "http://" + c.pattern}}}
		verdict := func(mayBePrivate bool, err error) string {
			if err != nil {
				return denied
			}
			return map[bool]string{false: public, true: private}[mayBePrivate]
		}
		set := New("p", grants, nil)
		host, port, _ := net.SplitHostPort(c.address)
		overTCP, overHTTP := verdict(set.TCP(host, port, "shop")), verdict(set.HTTP(&url.URL{Scheme: "http", Host: c.address}, "shop"))
		if overTCP != c.want || overHTTP != c.want {
			t.Errorf("%+v: %s over TCP, and %s over HTTP", c, overTCP, overHTTP)
		}
	}
}

func TestAnHTTPGrantOpensNoConnection(t *testing.T) {
	asked := v1alpha1.Grants{TCP: []v1alpha1.TCPGrant{{Address: "a.test:80"}}}
	set := New("p", asked, &v1alpha1.Grants{HTTP: []v1alpha1.HTTPGrant{{Origin: "*"}, {Origin: "http://a.test"}}})
	if _, err := set.TCP("a.test", "80", ""); err == nil || len(set.Missing()) != 1 {
		t.Errorf("error %v, missing %v", err, set.Missing())
	}
}

func FuzzAddress(f *testing.F) {
	f.Add("*.{namespace}.svc:5432")
	f.Add("[::1]:1")
	f.Fuzz(func(t *testing.T, text string) {
		granted := v1alpha1.Grants{TCP: []v1alpha1.TCPGrant{{Address: text}}}
		if _, err := parseAddress(text); (err == nil) != coversAddress(granted, text) {
			t.Errorf("%q does not cover itself, or is invalid and does: %v", text, err)
		}
	})
}
