package e2e

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

// patience is how long a condition may take, as [testenv.Until] counts time. It is no measure of speed.
var patience = flag.Duration("patience", 30*time.Second, "how long to wait for a condition")

var envs atomic.Int32

// env is one test's cluster, namespace, API group, plugin directory and host.
type env struct {
	*testing.T
	cluster *testenv.Cluster
	// ns is the namespace, and also begins every name that must be unique in the cluster.
	ns, group     string
	dir, cacheDir string
	recordDir     string
	kubeconfig    string
	// spent is set by a test that leaves the cluster unfit for others.
	spent bool
	// slow is set by a test that waits for a large module, many objects or a long timer.
	slow bool

	// program is the stagehost to start, if not the one under test.
	program string
	host    *testenv.Process
	hosts   []*testenv.Process
	flags   []string
	pokes   int
	// webhookAddress stands in for the chart's Service.
	webhookAddress string
}

func newEnv(t *testing.T) *env {
	t.Helper()
	return newEnvOn(t, leaseCluster)
}

func newEnvOn(t *testing.T, cluster func(*testing.T) *testenv.Cluster) *env {
	t.Helper()
	t.Parallel()
	ns := fmt.Sprint("t", envs.Add(1))
	e := &env{T: t, cluster: cluster(t), ns: ns, group: ns + ".test", dir: t.TempDir(), cacheDir: filepath.Join(shared.dir, "cache")}
	e.kubeconfig, e.recordDir = e.cluster.Kubeconfig, t.TempDir()
	t.Cleanup(e.close)
	e.namespace(ns)
	return e
}

// ownCache gives the test a cache directory that shares only compiled code.
func (e *env) ownCache() {
	e.Helper()
	e.cacheDir = e.TempDir()
	e.must(shareCompiled(e.cacheDir))
}

func (e *env) close() {
	if e.host != nil {
		e.stop()
	}
	for _, replica := range e.hosts {
		replica.Kill()
	}
	log := e.log()
	if strings.Contains(log, "DATA RACE") || strings.Contains(log, "Observed a panic") {
		e.Error("the host has a data race, or panicked")
	}
	if e.Failed() {
		e.Logf("the host's log ends:\n%s", log[max(0, len(log)-6000):])
	}
	if e.spent || e.Failed() || e.clearHostObjects(context.WithoutCancel(e.Context())) != nil {
		e.cluster.Kill()
		return
	}
	returnCluster(e.cluster)
}

func (e *env) clearHostObjects(ctx context.Context) error {
	var records v1alpha1.ProviderTypeList
	if err := e.cluster.Client.List(ctx, &records); meta.IsNoMatchError(err) {
		return nil
	}
	var failures []error
	for _, record := range records.Items {
		failures = append(failures, e.cluster.Client.Patch(ctx, &record, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
	}
	byHost := client.MatchingLabels{"app.kubernetes.io/managed-by": "stagehost"}
	failures = append(failures,
		e.cluster.Client.DeleteAllOf(ctx, mutating("").empty(), byHost),
		e.cluster.Client.DeleteAllOf(ctx, validating("").empty(), byHost),
		e.stopConverting(ctx),
	)
	return errors.Join(append(failures, e.cluster.Client.DeleteAllOf(ctx, &v1alpha1.ProviderType{}), e.cluster.Client.DeleteAllOf(ctx, &v1alpha1.Plugin{}))...)
}

// stopConverting mends the CRDs that no host is there for any more, which would hold up the garbage collector.
func (e *env) stopConverting(ctx context.Context) error {
	var crds apiextensionsv1.CustomResourceDefinitionList
	err := e.cluster.Client.List(ctx, &crds)
	for _, definition := range crds.Items {
		if hook := definition.Spec.Conversion.Webhook; hook != nil && hook.ClientConfig.URL != nil {
			const none = `{"metadata":{"annotations":{"stagehost.dev/installed":null}},"spec":{"conversion":{"strategy":"None","webhook":null}}}`
			err = errors.Join(err, e.cluster.Client.Patch(ctx, &definition, client.RawPatch(types.MergePatchType, []byte(none))))
		}
	}
	return err
}

func (e *env) must(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

func (e *env) until(check func() error) {
	e.Helper()
	timeout := *patience
	if e.slow || underRace() {
		timeout *= 10
	}
	const longestPause = 150 * time.Millisecond // most checks are requests, and the suite is short of CPU
	e.must(testenv.Poll(e.Context(), timeout, longestPause, func() error {
		if e.host != nil && e.host.Exited() {
			e.Fatal("the host has exited")
		}
		return check()
	}))
}

func (e *env) namespace(name string, labels ...string) string {
	e.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
	for i := 0; i < len(labels); i += 2 {
		namespace.Labels[labels[i]] = labels[i+1]
	}
	e.must(e.cluster.Client.Create(e.Context(), namespace))
	return name
}

func (e *env) runArgs() []string {
	return []string{"run", "-v", "--plugins", e.dir, "--cache-dir", e.cacheDir, "--record-dir", e.recordDir, "--kubeconfig", e.kubeconfig}
}

// start starts the host. With no flags it keeps those of the last start.
func (e *env) start(flags ...string) {
	e.Helper()
	if len(flags) > 0 {
		e.flags = flags
	}
	host, err := testenv.Start(cmp.Or(e.program, shared.host), append(e.runArgs(), e.flags...)...)
	e.must(err)
	e.host, e.hosts = host, append(e.hosts, host)
	e.until(func() error {
		return unless(strings.Contains(host.Output(), "Host is running"), "the host is not running")
	})
}

func (e *env) stop() {
	e.Helper()
	if err := e.host.Stop(); err != nil {
		e.Error(err)
	}
	e.host = nil
}

func (e *env) kill() {
	e.host.Kill()
	e.host = nil
}

func (e *env) log() string {
	var log strings.Builder
	for _, host := range e.hosts {
		log.WriteString(host.Output())
	}
	return log.String()
}

// write puts a file in the plugin directory in one step.
func (e *env) write(name string, content []byte) {
	e.Helper()
	temporary := filepath.Join(e.dir, ".incoming")
	e.must(os.WriteFile(temporary, content, 0o600))
	e.must(os.Rename(temporary, filepath.Join(e.dir, name)))
}

func (e *env) remove(name string) {
	e.Helper()
	e.must(os.Remove(filepath.Join(e.dir, name)))
}

func unless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

var (
	ranLine  = regexp.MustCompile(`msg="ran (\S*)".* object=(\S+) plugin=(\S+) phase=(\S+)`)
	passLine = regexp.MustCompile(`msg="Pass ended".* object=(\S+) outcome=(\S+) reason=(\S+)`)
)

func isObject(logged, name string) bool { return logged == name || strings.HasSuffix(logged, "/"+name) }

// passes returns the puppet phases of each finished pass of an object, as "tag:phase tag:phase ...", or without
// the tag where it is empty.
func (e *env) passes(name string) (passes []string) {
	var phases []string
	for line := range strings.Lines(e.log()) {
		if !strings.Contains(line, name) {
			continue
		}
		if m := ranLine.FindStringSubmatch(line); m != nil && isObject(m[2], name) {
			phases = append(phases, strings.TrimPrefix(m[1]+":"+m[4], ":"))
		} else if m := passLine.FindStringSubmatch(line); m != nil && isObject(m[1], name) {
			passes, phases = append(passes, strings.Join(phases, " ")), nil
		}
	}
	return passes
}

func (e *env) untilPasses(name string, count int) []string {
	e.Helper()
	e.until(func() error {
		return unless(len(e.passes(name)) >= count, "%s has had passes %q, want %d", name, e.passes(name), count)
	})
	return e.passes(name)
}

func (e *env) untilLastPass(name, want string) {
	e.Helper()
	e.until(func() error {
		passes := e.passes(name)
		return unless(len(passes) > 0 && passes[len(passes)-1] == want, "%s has had passes %q, want the last to be %q", name, passes, want)
	})
}

func (e *env) untilLogged(text string) {
	e.Helper()
	e.until(func() error { return unless(strings.Contains(e.log(), text), "the host has not logged %q", text) })
}

// audit returns a function that gives the host's requests since it was last called. The ends of watches are not
// requests, and are left out.
func (e *env) audit() func() []testenv.Request {
	e.Helper()
	reader, err := e.cluster.Audit(e.Context())
	e.must(err)
	return func() []testenv.Request {
		e.Helper()
		requests, err := reader.Next(e.Context(), "stagehost")
		e.must(err)
		return slices.DeleteFunc(requests, func(r testenv.Request) bool { return r.Verb == "watch" && r.Stage == "ResponseComplete" })
	}
}

func only(requests []testenv.Request, keep func(testenv.Request) bool) []testenv.Request {
	return slices.DeleteFunc(slices.Clone(requests), func(r testenv.Request) bool { return !keep(r) })
}

// objectWrites leaves out Events and the host's own records.
func objectWrites(requests []testenv.Request) []testenv.Request {
	return only(requests, func(r testenv.Request) bool {
		// On loopback each start has another port.
		isOwnWebhook := strings.HasSuffix(r.ObjectRef.Resource, "webhookconfigurations") && strings.HasPrefix(r.ObjectRef.Name, "stagehost")
		return r.IsWrite() && !slices.Contains([]string{"events", "plugins", "providertypes", "leases"}, r.ObjectRef.Resource) && !isOwnWebhook
	})
}
