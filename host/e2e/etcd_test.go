package e2e

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// snapshotEtcd returns a function that puts the snapshot back, and starts the cluster that the test has stopped.
func (e *env) snapshotEtcd() (restore func()) {
	e.spent = true
	etcd, snapshot := filepath.Join(e.cluster.Dir, "etcd"), filepath.Join(e.TempDir(), "etcd")
	e.must(e.cluster.Stop())
	e.must(os.CopyFS(snapshot, os.DirFS(etcd)))
	e.must(e.cluster.Restart(e.Context()))
	return func() {
		e.must(errors.Join(os.RemoveAll(etcd), os.Rename(snapshot, etcd)))
		e.must(e.cluster.Restart(e.Context()))
	}
}

func TestEtcdIsRestoredUnderARunningHost(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*env){
		"after a crash":             func(e *env) { e.cluster.Kill() },
		"after an orderly shutdown": func(e *env) { e.must(e.cluster.Stop()) },
	} {
		t.Run(name, func(t *testing.T) { restoreUnderARunningHost(newEnv(t), stop) })
	}
}

func restoreUnderARunningHost(e *env, stop func(*env)) {
	e.serve(e.provider())
	value := func(v string, more ...obj) script {
		return script{"make": {apply(append(more, data(e.configMap("child"), v))...), requeue(20)}}
	}
	pruned := e.configMap("pruned")
	a := e.scripted("a", value("kept", pruned.with(nil)))
	e.settles(a, ready, "True")
	before := e.get(pruned).Get(uid).Str

	restore := e.snapshotEtcd()
	e.rescript(a, value("undone", e.configMap("undone").with(nil)))
	e.goes(pruned)
	for i := range 100 { // so that the restored versions do not catch up at once
		e.label(e.configMap("undone"), "n", fmt.Sprint(i))
	}
	e.settles(a, ready, "True")

	stop(e)
	restore()
	version := e.get(e.configMap("child")).Get("metadata.resourceVersion").Str
	e.patch(a, obj{"spec": obj{"seen": true}})
	e.settles(a, ready, "True")
	e.has(e.configMap("child"), "data.k", "kept", "metadata.resourceVersion", version)
	e.has(pruned, uid, before)
	e.isAbsent(e.configMap("undone"))

	// The cache has forgotten that the host once deleted this one.
	e.rescript(a, value("kept"))
	e.goes(pruned)
}

// apiProxy stands between the host and the API server.
type apiProxy struct {
	// isStarting has it fail /readyz and every read of ProviderTypes.
	isStarting atomic.Bool
	// watched holds the resources that a watch was opened on during that time.
	watched sync.Map
	// failsStatus has it answer that number of writes of a Thing's status with an error, and not pass them on.
	failsStatus atomic.Int32
}

func (e *env) proxyTheHost() *apiProxy {
	config, err := clientcmd.BuildConfigFromFlags("", e.cluster.Kubeconfig)
	e.must(err)
	target, err := url.Parse(config.Host)
	e.must(err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, err = rest.TransportFor(config)
	e.must(err)
	forward.ErrorLog = log.New(io.Discard, "", 0)

	proxy := &apiProxy{}
	forward.ModifyResponse = func(response *http.Response) error {
		resource := path.Base(response.Request.URL.Path)
		switch {
		case !proxy.isStarting.Load():
		case resource == "providertypes" || resource == "readyz":
			return errors.New("not yet")
		case response.StatusCode == http.StatusOK && response.Request.URL.Query().Has("watch"):
			proxy.watched.Store(resource, true)
		}
		return nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isStatusWrite := strings.Contains(r.URL.Path, "/things/") && path.Base(r.URL.Path) == "status"
		if isStatusWrite && proxy.failsStatus.Add(-1) >= 0 {
			http.Error(w, "not now", http.StatusServiceUnavailable)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	e.Cleanup(func() { _ = server.Config.Close() }) // Close would wait for the host's watches

	e.kubeconfig = filepath.Join(e.TempDir(), "kubeconfig")
	e.must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		CurrentContext: "proxy",
	}, e.kubeconfig))
	return proxy
}

func TestAConfigThatARestoreOfEtcdUndidPrunesNothing(t *testing.T) {
	e := newEnv(t)
	proxy := e.proxyTheHost()
	e.serve(e.binder())
	e.createJSON(encode(e.definition("Widget")))
	child := e.configMap("child")
	bound := e.create(providerType("widgets."+e.group), e.binding("things", obj{"script": script{"work": {apply(child.with(nil))}}}))
	e.gets(bound, ready, "True")
	w := e.create(ref{e.group + "/v1", "Widget", e.ns, "w"}, nil)
	e.settles(w, ready, "True")
	before := e.get(child).Get(uid).Str

	restore := e.snapshotEtcd()
	e.patch(bound, e.binding("things", obj{"script": nil}))
	e.goes(child)
	e.must(e.cluster.Stop())
	proxy.isStarting.Store(true)
	restore()
	for _, resource := range []string{"widgets", "configmaps", "customresourcedefinitions", "plugins"} {
		e.until(func() error {
			_, isWatched := proxy.watched.Load(resource)
			return unless(isWatched, "the host does not watch %s again", resource)
		})
	}
	passes := len(e.passes("w"))
	e.patch(w, obj{"spec": obj{"seen": true}})
	e.untilPasses("w", passes+2)
	e.has(child, uid, before)

	proxy.isStarting.Store(false)
	e.settles(w, ready, "True")
	e.has(child, uid, before)
}
