package app

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/host/internal/webhook/registrar"
)

func TestWebhookSettingsThatCannotWork(t *testing.T) {
	for _, c := range []struct {
		bind    string
		address registrar.Address
		want    string
	}{
		{"", registrar.Address{}, "<nil>"},
		{"127.0.0.1:9443", registrar.Address{}, "<nil>"},
		{"0", registrar.Address{Service: "s"}, "<nil>"},
		{":9443", registrar.Address{URL: "https://a.test:9443/"}, "<nil>"},
		{":9443", registrar.Address{Service: "s", Namespace: "n"}, "<nil>"},
		{"", registrar.Address{URL: "https://a.test"}, "needs a bind address"},
		{"9443", registrar.Address{}, "missing port"},
		{":9443", registrar.Address{}, "needs a URL or a Service"},
		{":9443", registrar.Address{URL: "https://a.test", Service: "s"}, "not both"},
		{":9443", registrar.Address{Service: "s"}, "needs the host's namespace"},
		{":9443", registrar.Address{URL: "http://a.test"}, "https://HOST:PORT"},
		{":9443", registrar.Address{URL: "https://a.test/hooks"}, "https://HOST:PORT"},
	} {
		if err := (Webhooks{BindAddress: c.bind, Address: c.address}).Check(); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
