package hostcall

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/egress"
	"github.com/stagehost/stagehost/host/internal/fetch"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/metrics"
	"github.com/stagehost/stagehost/host/internal/offline"
	"github.com/stagehost/stagehost/host/internal/operator/informer"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/tcp"
)

const secretRef = `"apiVersion":"v1","kind":"Secret","name":"there"`

// samples has a request that would succeed for each import whose row says that it needs a grant, or has an effect.
var samples = map[string]string{
	abi.ImportKubeGet:      `{` + secretRef + `}`,
	abi.ImportKubeList:     `{` + secretRef + `}`,
	abi.ImportKubeDelete:   `{` + secretRef + `}`,
	abi.ImportKubePatch:    `{` + secretRef + `,"patch":{"type":"changed"}}`,
	abi.ImportKubeCreate:   `{"object":{"apiVersion":"v1","kind":"Secret","metadata":{"name":"new"}}}`,
	abi.ImportKubeApply:    `{"objects":[{"apiVersion":"v1","kind":"Secret","metadata":{"name":"new"}}]}`,
	abi.ImportKubeClusters: `{}`,
	abi.ImportStateGet:     `{"key":"other/k"}`,
	abi.ImportStateSet:     `{"key":"other/k","value":1}`,
	abi.ImportCacheSet:     `{"key":"k","value":1}`,
	abi.ImportEvent:        `{"reason":"R"}`,
	abi.ImportTCPOpen:      `{"address":"a.test:1"}`,
	abi.ImportTCPWrite:     `{"connection":1}`,
	abi.ImportTCPRead:      `{"connection":1,"max":1}`,
	abi.ImportTCPClose:     `{"connection":1}`,
	abi.ImportKubeExec:     `{"name":"there","command":["true"]}`,
	abi.ImportMetric:       `{"name":"sample","type":"gauge","value":1}`,
	abi.ImportHTTPFetch:    `{"method":"POST","url":"https://a.test"}`,

	wire.ImportRead:    `{"informer":{"apiVersion":"v1","kind":"Secret","namespace":"home"}}`,
	wire.ImportGet:     `{"method":"GET","path":"/api/v1/namespaces/home/secrets/there"}`,
	wire.ImportWrite:   `{"method":"POST","path":"/api/v1/namespaces/home/secrets","contentType":"application/json","body":{"apiVersion":"v1","kind":"Secret","metadata":{"name":"new"}}}`,
	wire.ImportEvent:   `{"regarding":{"namespace":"home"},"reason":"R"}`,
	wire.ImportMetrics: `{"samples":[{"name":"sample","type":"gauge","value":1}]}`,
}

// fixture is a pass on an offline cluster. It counts what reaches the world outside the pass.
type fixture struct {
	childset.Plugins
	pass    *Pass
	plugin  *Plugin
	effects int
}

func (*fixture) Entries() []childset.InventoryEntry                      { return nil }
func (*fixture) Record(context.Context, []childset.InventoryEntry) error { return nil }
func (*fixture) AddFinalizer(context.Context) error                      { return nil }
func (*fixture) Identities() map[string]kube.Identity                    { return nil }
func (*fixture) IsUnproven() bool                                        { return false }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func newFixture(t testing.TB, verb string, dryRun bool) *fixture {
	f, cluster := &fixture{}, offline.New()
	config := cluster.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.Method != http.MethodGet && !request.URL.Query().Has("dryRun") {
				f.effects++
			}
			return next.RoundTrip(request)
		})
	})
	objects, err := cache.New(t.Context(), config, cache.Options{})
	if err := errors.Join(err, cluster.Add([]byte(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"there"}}`), "home")); err != nil {
		t.Fatal(err)
	}
	host, _ := session.Open(objects, kube.Host)
	if dryRun {
		host = host.DryRun()
	}
	parent := childset.Parent{Session: host, Object: &kube.Object{}}
	parent.Object.Namespace = "home"
	f.pass = &Pass{Children: childset.New(parent, f, f), Object: parent.Object, DryRun: dryRun, Event: func(_, _, _ string) { f.effects++ }}

	var grants v1alpha1.Grants
	if verb == httpGrant {
		grants.HTTP = []v1alpha1.HTTPGrant{{Origin: "https://a.test"}}
	} else if verb == tcpGrant {
		grants.TCP = []v1alpha1.TCPGrant{{Address: "a.test:1"}}
	} else if verb != "" {
		grants.Kube = []v1alpha1.KubeGrant{{APIGroups: []string{""}, Resources: []string{"secrets", "pods/exec", "events"}, Verbs: []string{verb}, Namespaces: []string{"home"}}}
	}
	unreachable := errors.New("nothing is dialled")
	dialer := egress.Dialer{
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			f.effects++
			return nil, unreachable
		},
		Connect: func(context.Context, string, string) (net.Conn, error) { return nil, unreachable },
	}
	client, _ := fetch.New(fetch.Options{Dialer: dialer})
	f.plugin = &Plugin{
		Name: "p", Identity: kube.Host, Grants: grant.New("p", grants, nil), Cache: NewCache(1 << 10), HTTP: client, Dialer: dialer,
		Limits: Limits{HostCalls: math.MaxInt, Events: 2, Watches: 1, Memory: 1 << 20, State: 1 << 20, HTTPTimeout: time.Minute},
	}
	f.plugin.Limits.TCP = tcp.Limits{Connections: 1, Time: time.Minute}
	f.plugin.Limits.MetricSeries = 1
	f.plugin.Informers = &informer.Set{}
	f.pass.OperatorEvent = func(*corev1.Event) { f.effects++ }
	return f
}

// call returns the reason of the answer's error.
func (f *fixture) call(t testing.TB, stage abi.Stage, name string) string {
	if name == abi.ImportKubeExec { // which would dial past the offline cluster
		f.plugin.StandIn = func(string, any) (json.RawMessage, error) {
			f.effects++
			return empty, nil
		}
	}
	answer, err := f.pass.Begin(f.plugin, stage, "x").Call(t.Context(), name, []byte(samples[name]))
	if err != nil {
		t.Fatal(err)
	}
	f.effects += f.plugin.Cache.entries.Len()
	if name == abi.ImportMetric || name == wire.ImportMetrics {
		f.effects += len(metrics.OfPlugins.Values())
		metrics.ForgetPlugin(f.plugin.Name)
	}
	return gjson.GetBytes(answer, "error.reason").Str
}

func TestEachImportDoesWhatItsRowSays(t *testing.T) {
	for name, row := range imports {
		t.Run(name, func(t *testing.T) {
			if row.grant == "" || row.Effect == 0 || row.dryRun == 0 || row.repetition == 0 || row.Redaction == 0 {
				t.Fatalf("its row leaves something out: %+v", row)
			}
			if (row.Redaction == KeepNothing) != (row.Effect <= Local) {
				t.Error("a recording must keep exactly the answers that a replay cannot work out")
			}
			if row.grant == noGrant && row.dryRun == runs && row.Effect < Sends {
				return
			}
			if row.grant == connection {
				reason := newFixture(t, tcpGrant, false).call(t, abi.StageNormal, name)
				if (reason == abi.ReasonBadRequest) == (name == abi.ImportTCPClose) {
					t.Errorf("with no connection, the reason is %q", reason)
				}
				return
			}
			if samples[name] == "" {
				t.Fatal("it needs a sample request")
			}
			isDenied := newFixture(t, "", false).call(t, abi.StageNormal, name) == abi.ReasonForbidden
			if isDenied != (row.grant != noGrant) {
				t.Errorf("with no grant, denied is %t", isDenied)
			}
			if row.dryRun == runs && row.Effect < Sends {
				return
			}

			live, dry, early := newFixture(t, row.grant, false), newFixture(t, row.grant, true), newFixture(t, row.grant, false)
			reason := live.call(t, abi.StageNormal, name)
			dry.call(t, abi.StageNormal, name)
			if live.effects == 0 || dry.effects > 0 {
				t.Errorf("it has %d effects (%s), and %d in a dry run", live.effects, reason, dry.effects)
			}
			if isBarred := early.call(t, abi.StagePreflight, name) == abi.ReasonForbidden; isBarred != (row.dryRun == serverChecks) {
				t.Errorf("in preflight, barred is %t", isBarred)
			}
			if isBarred := early.call(t, abi.StageValidate, name) == abi.ReasonForbidden; !isBarred && row.Effect >= Sends {
				t.Error("a validate phase may call it")
			}
		})
	}
}

func BenchmarkKubeGet(b *testing.B) {
	f := newFixture(b, grant.Get, false)
	for b.Loop() {
		if reason := f.call(b, abi.StageNormal, abi.ImportKubeGet); reason != "" {
			b.Fatal(reason)
		}
	}
}
