// Command client is a test plugin that uses the SDK's packages for other servers. It does what a Probe's spec says.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/fetch"
	"github.com/stagehost/stagehost/sdk/metrics"
	"github.com/stagehost/stagehost/sdk/pod"
	"github.com/stagehost/stagehost/sdk/tcp"
)

const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: probes.client.test}, spec: {
  group: client.test, scope: Namespaced, names: {kind: Probe, plural: probes}, versions: [{name: v1, served: true, storage: true,
  subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

type probe struct {
	sdk.Metadata
	Spec struct {
		Do, Address, Command string
	} `json:"spec"`
	Status struct {
		Result string `json:"result,omitempty"`
	} `json:"status"`
}

type group = sdk.Group[*probe]

var actions = map[string]func(ctx context.Context, g *group) (string, error){
	"redis": useRedis, "deadline": meetDeadline, "close": closeMeanwhile, "read": readAll, "http": post, "exec": runCommand, "metrics": setMetrics,
	"net.Dial": func(ctx context.Context, g *group) (string, error) {
		_, err := (&net.Dialer{}).DialContext(ctx, "tcp", g.Object.Spec.Address)
		return "", err
	},
	"time zone": func(context.Context, *group) (string, error) {
		_, err := time.LoadLocation("Europe/Berlin")
		return "", err
	},
}

func init() {
	sdk.Register(sdk.Plugin{Name: "client", CRDs: []string{crd}, Permissions: abi.Permissions{
		Kube: []abi.KubeRule{{APIGroups: []string{""}, Resources: []string{"pods/exec"}, Verbs: []string{"create"}, ResourceNames: []string{"db"}}},
		HTTP: []abi.HTTPRule{{Origin: "http://*.{namespace}.svc"}},
		TCP:  []abi.TCPRule{{Address: "*.{namespace}.svc:6379"}},
	}}, sdk.Provider[*probe]{APIVersion: "client.test/v1", Kind: "Probe", ReconcileNormal: sdk.Phases(sdk.Named("probe", run))})
}

func main() {}

func run(ctx context.Context, g *group) (err error) {
	g.Object.Status.Result, err = actions[g.Object.Spec.Do](ctx, g)
	if err != nil {
		return sdk.Stop("Failed", "%w", err)
	}
	return nil
}

func useRedis(ctx context.Context, g *group) (string, error) {
	client := redis.NewClient(&redis.Options{Addr: g.Object.Spec.Address, Dialer: tcp.NewDialer(g).DialContext})
	defer func() { _ = client.Close() }()
	large := strings.Repeat(rand.Text(), 20_000)
	if err := client.Set(ctx, "large", large, 0).Err(); err != nil {
		return "", err
	}
	if got, err := client.Get(ctx, "large").Result(); got != large {
		return "the large value has changed", err
	}
	subscription := client.Subscribe(ctx, "news")
	defer func() { _ = subscription.Close() }()
	if _, err := subscription.Receive(ctx); err != nil {
		return "", err
	}
	messages := subscription.Channel() // read by a goroutine, beside this one
	if err := client.Publish(ctx, "news", "hello").Err(); err != nil {
		return "", err
	}
	return (<-messages).Payload, nil
}

func dial(ctx context.Context, g *group) (net.Conn, error) {
	return tcp.NewDialer(g).DialContext(ctx, "tcp", g.Object.Spec.Address)
}

// meetDeadline is given a deadline during the read, as pgx does when a context ends.
func meetDeadline(ctx context.Context, g *group) (string, error) {
	conn, err := dial(ctx, g)
	if err != nil {
		return "", err
	}
	time.AfterFunc(20*time.Millisecond, func() { _ = conn.SetDeadline(time.Now()) })
	_, err = conn.Read(make([]byte, 1))
	return fmt.Sprint(errors.Is(err, os.ErrDeadlineExceeded), os.IsTimeout(err)), nil
}

func closeMeanwhile(ctx context.Context, g *group) (string, error) {
	conn, err := dial(ctx, g)
	if err != nil {
		return "", err
	}
	go func() { _ = conn.Close() }()
	_, err = conn.Read(make([]byte, 1))
	return fmt.Sprint(errors.Is(err, net.ErrClosed)), nil
}

// readAll leaves its connection to the host.
func readAll(ctx context.Context, g *group) (string, error) {
	conn, err := dial(ctx, g)
	if err != nil {
		return "", err
	}
	if _, err := conn.Write([]byte("sent" + "-in-secret")); err != nil {
		return "", err
	}
	data, err := io.ReadAll(conn)
	return fmt.Sprint(len(data)), err
}

func post(ctx context.Context, g *group) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, g.Object.Spec.Address, strings.NewReader("body"))
	if err != nil {
		return "", err
	}
	request.Header.Set("X-Question", "who")
	response, err := fetch.NewClient(g).Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%s at %s: %s %s", response.Status, response.Request.URL.Path, response.Header.Get("X-Answer"), body), err
}

func runCommand(ctx context.Context, g *group) (string, error) {
	result, err := pod.Exec(ctx, g, abi.ExecRequest{Name: g.Object.Spec.Address, Command: strings.Fields(g.Object.Spec.Command), Stdin: []byte("input")})
	return string(result.Stdout) + sdk.ReasonOf(err), err
}

func setMetrics(_ context.Context, g *group) (string, error) {
	metrics.Set(g, "client_size", 3, metrics.Labels{"unit": "m"})
	metrics.Add(g, "stagehost_passes_total", 1, nil)
	for i := range 100 {
		metrics.Add(g, "client_probes_total", 1, metrics.Labels{"id": fmt.Sprint(i)})
	}
	return "set", nil
}
