package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

// balance passes each connection to the first of the addresses that takes it, as a Service would.
func (e *env) balance(addresses ...string) (front string) {
	listener, err := new(net.ListenConfig).Listen(e.Context(), "tcp", "127.0.0.1:0")
	e.must(err)
	e.Cleanup(func() { _ = listener.Close() })
	forward := func(in net.Conn) {
		defer func() { _ = in.Close() }()
		for _, address := range addresses {
			if out, err := new(net.Dialer).DialContext(e.Context(), "tcp", address); err == nil {
				go func() { _, _ = io.Copy(out, in); _ = out.Close() }()
				_, _ = io.Copy(in, out)
				return
			}
		}
	}
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(in)
		}
	}()
	return listener.Addr().String()
}

// stream creates Things in dry runs until it is stopped, and fails the test if any is not mutated.
type stream struct {
	e *env
	// tag is what the last one was filled with.
	tag   atomic.Value
	count atomic.Int64
}

func (e *env) startStream() (s *stream, stop func()) {
	s = &stream{e: e}
	ctx, cancel := context.WithCancel(e.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			object := e.thing("streamed").empty()
			object.Object["spec"] = obj{}
			err := e.cluster.Client.Create(context.WithoutCancel(ctx), object, client.DryRunAll)
			tag, _ := object.Object["spec"].(obj)["filled"].(string)
			if err != nil || tag == "" {
				e.Errorf("request %d has tag %q: %v", s.count.Load(), tag, err)
				return
			}
			s.tag.Store(tag)
			s.count.Add(1)
		}
	})
	return s, func() {
		cancel()
		running.Wait()
	}
}

// goesOnWith waits for some more requests, of which the last has a tag.
func (s *stream) goesOnWith(tag string) {
	s.e.Helper()
	from := s.count.Load()
	s.e.until(func() error {
		return unless(s.e.Failed() || s.count.Load() > from+20 && s.tag.Load() == tag, "request %d has tag %v", s.count.Load(), s.tag.Load())
	})
}

// expiringAuthority is one of the host's that is near its end.
func (e *env) expiringAuthority(left time.Duration) []byte {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	e.must(err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-48 * time.Hour), NotAfter: time.Now().Add(left),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	template.Subject.CommonName = "expiring"
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	e.must(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	e.must(err)
	return slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
}

func TestNoRequestFailsWhileAReplicaLives(t *testing.T) {
	e := newEnv(t)
	home := e.namespace(e.ns + "-own")
	first, second, third := e.freeAddress(), e.freeAddress(), e.freeAddress()
	// The standby answers, so that it is seen to follow the leader. A request in flight to a host that is killed must fail.
	url := "https://" + e.balance(second, third, first)
	flags := func(address string) []string {
		return []string{
			"--leader-elect", "--leader-election-namespace", home, "--leader-election-lease-duration", "10s",
			"--webhook-bind-address", address, "--webhook-url", url,
		}
	}
	filling := func(tag string, before ...puppet.Step) spec {
		return e.admitting().version(tag, script{"fill": append(before, adding("/spec/filled", "$TAG"))})
	}
	e.settings("things", obj{"rollout": obj{"probation": "1h"}})
	e.drop(filling("v1"))
	e.cli(0, "inspect", e.dir+"/things.wasm").says("keep (DELETE)") // and the module is compiled before the clock runs
	e.create(e.secret("stagehost-webhook").in(home), obj{"data": obj{"v1-authority-0.pem": e.expiringAuthority(15 * time.Second)}})
	e.start(flags(first)...)
	e.gets(plugin("things"), lastGood, "v1")
	leader := e.host
	standby := e.replica("Module is compiled", flags(second)...)
	e.getsRefused(e.thing("b"), refusedByVet, "told to stop")
	e.until(func() error { // the two webhooks are taken up one after the other
		object := e.thing("b").empty()
		object.Object["spec"] = obj{}
		return unless(e.cluster.Client.Create(e.Context(), object, client.DryRunAll) == nil && len(object.Object["spec"].(obj)) > 0, "nothing mutates")
	})
	requests, stop := e.startStream()
	defer func() { stop() }()

	e.drop(filling("v2", do(puppet.Panic)))
	e.gets(plugin("things"), reason, "RolledBack", message, fmt.Sprintf("~mutate of Thing %s/streamed", e.ns), "status.requestCrash", "")
	requests.goesOnWith("v1")
	// A standby that starts now has only the bad file, and the last good module in the cache directory.
	stop() // or the stream would move to the leader, and stay there
	e.must(standby.Stop())
	standby = e.replica("Module is compiled", flags(second)...)
	e.must(e.tryCreate(e.thing("b"), scriptOf(nil), client.DryRunAll))
	requests, stop = e.startStream()
	requests.goesOnWith("v1")
	e.drop(filling("v3"))
	requests.goesOnWith("v3")

	e.until(func() error {
		bundle, err := base64.StdEncoding.DecodeString(e.get(mutating(e.things().name)).Get("webhooks.0.clientConfig.caBundle").Str)
		return unless(err == nil && strings.Count(string(bundle), "BEGIN") == 1, "the old authority is still trusted")
	})
	requests.goesOnWith("v3")

	e.host = nil
	leader.Kill()
	e.untilPrinted(standby, "Host is running")
	requests.goesOnWith("v3")
	e.replica("Module is compiled", flags(third)...)
	e.must(standby.Stop())
	requests.goesOnWith("v3")
}

func TestShardsAndCanariesAnswerRequests(t *testing.T) {
	e := newEnv(t)
	shard := func(name string) []string {
		return []string{"--shard-name", name, "--watch-label-selector", "shard=" + name, "--leader-election-namespace", e.namespace(e.ns + "-" + name)}
	}
	refusing := func(tag string) spec {
		return e.admitting().version(tag, script{"vet": {output(obj{"outcome": "stop", "message": "refused by $TAG"})}})
	}
	e.settings("things", obj{"rollout": obj{"selector": obj{"matchLabels": obj{"canary": "yes"}}}})
	e.serve(refusing("v1"), shard("a")...)
	e.gets(plugin("things"), lastGood, "v1")
	e.replica("Type is served", shard("b")...)
	e.gets(plugin("things"), "status.shards.#", "2")
	version := e.get(validating(e.things().name)).Get("metadata.resourceVersion").Str

	e.drop(refusing("v2"))
	e.getsRefused(e.thing("picked"), obj{"metadata": obj{"labels": obj{"canary": "yes", "shard": "b"}}}, "refused by v2")
	e.isRefused(e.tryCreate(e.thing("in-no-shard"), nil), "refused by v1")
	e.gets(plugin("things"), "status.shards.#.serving.version", `["v2","v2"]`)
	e.has(validating(e.things().name), "metadata.resourceVersion", version)

	// A webhook that only the last good version needs goes with that.
	e.serve(e.provider().version("v3", nil))
	e.isRefused(e.tryCreate(e.thing("in-no-shard"), nil), "refused by v1")
	e.settings("things", obj{"rollout": obj{"probation": "0s"}})
	e.goes(validating(e.things().name), mutating(e.things().name))
}
