package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/host/internal/testenv"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
	"github.com/stagehost/stagehost/host/internal/testenv/registry"
)

// replica starts one more host, and waits until it has logged a text.
func (e *env) replica(logs string, flags ...string) *testenv.Process {
	e.Helper()
	host, err := testenv.Start(shared.host, append(e.runArgs(), flags...)...)
	e.must(err)
	e.hosts = append(e.hosts, host)
	e.untilPrinted(host, logs)
	return host
}

func (e *env) untilPrinted(host *testenv.Process, text string) {
	e.Helper()
	e.until(func() error {
		exited, output := host.Exited(), host.Output()
		if strings.Contains(output, text) {
			return nil
		}
		e.must(unless(!exited, "the host has exited:\n%s", output))
		return fmt.Errorf("the host has not logged %q", text)
	})
}

func (e *env) elected(lease string) []string {
	return []string{"--leader-elect", "--leader-election-namespace", e.ns, "--leader-election-lease-duration", lease}
}

// load creates Things o0, o1 and so on, for a provider whose kind is served.
func (e *env) load(count int, fields func(i int) obj) {
	e.Helper()
	e.create(e.thing("o0"), fields(0))
	var group errgroup.Group
	group.SetLimit(8)
	for i := 1; i < count; i++ {
		group.Go(func() error {
			object := e.thing("").empty()
			if err := object.UnmarshalJSON(encode(e.thing(fmt.Sprint("o", i)).with(fields(i)))); err != nil {
				return err
			}
			return e.cluster.Client.Create(e.Context(), object)
		})
	}
	e.must(group.Wait())
}

// children gives the UID of each ConfigMap, once as many as are wanted have the value.
func (e *env) children(count int, value string) (uids map[string]string) {
	e.Helper()
	e.until(func() error {
		list, err := e.cluster.Clientset.CoreV1().ConfigMaps(e.ns).List(e.Context(), metav1.ListOptions{})
		e.must(err)
		uids = map[string]string{}
		for _, child := range list.Items {
			if child.Data["k"] == value {
				uids[child.Name] = string(child.UID)
			}
		}
		return unless(len(uids) >= count, "%d of %d children have %s", len(uids), count, value)
	})
	return uids
}

func (e *env) allAreReady(count int) {
	e.Helper()
	e.until(func() error {
		var done int
		for _, thing := range e.list(e.thing("")) {
			if thing.Get(ready).Str == "True" && thing.Get("status.observedGeneration").Int() == thing.Get("metadata.generation").Int() {
				done++
			}
		}
		return unless(done == count, "%d of %d are ready", done, count)
	})
}

// gated makes two children for each object, and between them waits for Secret gate if the object's spec says so.
func (e *env) gated() spec {
	return e.provider().version("v1", script{
		"make": {apply(data(e.configMap("$NAME-a"), "v")), when("object.spec.gated", with(puppet.Await, read(e.secret("gate"))))},
		"more": {apply(data(e.configMap("$NAME-b"), "v"))},
	})
}

// keptAll checks that each of the objects has its two children, and that none that was there has been made again.
func (e *env) keptAll(count int, before map[string]string) {
	e.Helper()
	e.allAreReady(count)
	after := e.children(2*count, "v")
	if len(before) == 0 || len(before) >= 2*count || len(after) != 2*count {
		e.Errorf("there were %d children, and are %d, for %d objects", len(before), len(after), count)
	}
	for name, uid := range before {
		if after[name] != uid {
			e.Errorf("%s was made again", name)
		}
	}
	for _, child := range e.list(e.configMap("")) {
		if owners := child.Get("metadata.ownerReferences.#.name").Array(); len(owners) != 1 || !strings.HasPrefix(child.Get("metadata.name").Str, owners[0].Str+"-") {
			e.Errorf("%s has owners %v", child.Get("metadata.name"), owners)
		}
	}
}

func gatedFrom(first int) func(int) obj {
	return func(i int) obj { return obj{"spec": obj{"gated": map[bool]any{true: true}[i >= first]}} }
}

func (e *env) statusOf(address, path string) int {
	e.Helper()
	code, _ := e.fetch("http://" + address + path)
	return code
}

func TestAStandbyFinishesTheWorkOfAKilledLeader(t *testing.T) {
	e := newEnv(t)
	e.slow = true
	const objects = 150
	server := registry.Start(t, true)
	pin := e.upload(server, e.gated(), server.Host+"/things:1")
	e.start(e.elected("10s")...)
	grants := e.stampedGrants()
	grants["kube"] = []any{everything}
	e.create(plugin("things"), obj{"spec": obj{"grants": grants, "source": obj{"caBundle": server.CA, "oci": obj{"reference": pin}}}})
	e.gets(plugin("things"), ready, "True")

	probes := e.freeAddress()
	e.ownCache()
	standby := e.replica("Module is compiled", append(e.elected("10s"), "--health-probe-bind-address", probes)...)
	e.until(func() error {
		return unless(e.statusOf(probes, "/readyz") == http.StatusOK, "the standby is not ready")
	})
	server.Down.Store(true)

	e.load(objects, gatedFrom(objects/3))
	before := e.children(objects/2, "v")
	if strings.Contains(standby.Output(), "Pass ended") {
		t.Error("the standby ran a pass")
	}
	e.kill()
	e.host = standby
	e.create(e.secret("gate"), nil)
	e.keptAll(objects, before)
	if compiled := strings.Count(standby.Output(), "Module is compiled"); compiled != 1 {
		t.Errorf("the standby compiled %d times", compiled)
	}
}

func TestSIGTERMLetsPassesFinishAndHandsOver(t *testing.T) {
	e := newEnv(t)
	e.settings("things", obj{"limits": obj{"timeout": "1h"}})
	e.serve(e.gated(), append(e.elected("1h"), "--drain-timeout", "1h")...)
	leader, standby := e.host, e.replica("Module is compiled", append(e.elected("1h"), "--drain-timeout", "1s")...)
	slow := e.create(e.thing("slow"), gatedFrom(0)(0))
	e.gets(e.configMap("slow-a"))

	stopped := make(chan error)
	e.host = standby
	go func() { stopped <- leader.Stop() }()
	e.untilPrinted(leader, "Host is draining")
	e.create(e.thing("late"), nil)
	if strings.Contains(standby.Output(), "Host is running") {
		t.Error("the standby took over during the drain")
	}
	e.create(e.secret("gate"), nil)
	e.must(<-stopped)
	if log := leader.Output(); !strings.Contains(log, slow.name+" outcome=continue") || !strings.Contains(log, "drained=true") || strings.Contains(log, "/late") {
		t.Errorf("the leader logged:\n%s", log)
	}
	e.settles(e.thing("late"), ready, "True") // long before the lease ends

	e.create(e.thing("stuck"), obj{"spec": obj{"script": script{"more": {apply(data(e.configMap("began"), "v")), with(puppet.Await, read(e.secret("never")))}}}})
	e.gets(e.configMap("began"))
	e.stop()
	e.untilPrinted(standby, "drained=false")
	e.has(e.thing("stuck"), ready, "")
}

func TestAStuckDiskDoesNotOutlastTheDrain(t *testing.T) {
	e := newEnv(t)
	e.serve(e.provider(), "--drain-timeout", "1s")
	// Opening a pipe blocks until it is read.
	e.must(syscall.Mkfifo(filepath.Join(e.recordDir, fmt.Sprint(".part-", e.host.PID())), 0o600))
	e.scripted("a", script{"make": {do(puppet.Panic)}})
	host := e.host
	e.untilPrinted(host, "Pass ended")
	e.stop()
	if log := host.Output(); strings.Contains(log, "Recorded a pass") || !strings.Contains(log, "drained=false") {
		t.Error("the recording was not stuck")
	}
}

func TestTheAPIServerRestartsUnderLoad(t *testing.T) {
	e := newEnv(t)
	const objects = 150
	e.serve(e.gated(), e.elected("10m")...)
	e.load(objects, gatedFrom(objects/3))
	before := e.children(objects/2, "v")
	e.cluster.Kill()
	e.must(e.cluster.Restart(e.Context()))
	e.create(e.secret("gate"), nil)
	e.keptAll(objects, before)
	e.has(plugin("things"), ready, "True")

	e.delete(e.configMap("o0-a"))
	e.gets(e.configMap("o0-a"))
}

func TestACacheDirectoryThatTakesNothing(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ mountOptions, failure string }{
		"full": {"size=4k", "no space left on device"}, "read-only": {"ro", "read-only file system"}, "a file": {"", "not a directory"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			command := []string{"unshare", "-rm", "sh", "-c", `mount -t tmpfs -o "$0" none "$1" && shift && exec "$@"`, tc.mountOptions, dir}
			if tc.mountOptions == "" {
				command, dir = []string{"env"}, os.DevNull
			}
			if output, err := exec.CommandContext(t.Context(), command[0], append(command[1:], "true")...).CombinedOutput(); err != nil {
				t.Skipf("this user cannot mount a file system: %v: %s", err, output)
			}
			e, server := newEnv(t), registry.Start(t, true)
			e.slow = true
			tag := server.Host + "/things:1"
			e.upload(server, e.stamped("v1"), tag)
			host, err := testenv.Start(command[0], slices.Concat(command[1:], []string{shared.host}, e.runArgs(), []string{"--cache-dir", dir, "--record-dir="})...)
			e.must(err)
			e.host, e.hosts = host, append(e.hosts, host)
			e.create(plugin("things"), obj{"spec": obj{"grants": e.stampedGrants(), "source": obj{"caBundle": server.CA, "oci": obj{"reference": tag, "interval": "1s"}}}})
			e.works("v1")
			e.works("v1")

			e.upload(server, e.stamped("").version("crashing", script{"make": {do(puppet.Panic)}}), tag)
			e.gets(plugin("things"), reason, "RolledBack", serving, "v1")
			e.works("v1")
			for _, text := range []string{"Cannot write the compile cache", "Cannot keep a pulled module", tc.failure} {
				e.untilLogged(text)
			}
		})
	}
}
