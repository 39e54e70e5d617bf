package guest

import (
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// maxStateDepth is how many fields deep a reconciler is searched for state.
const maxStateDepth = 4

var (
	createdBy = regexp.MustCompile(`(?m)^created by (\S+)(?: in goroutine \d+)?\n\t(\S+:\d+)`)
	// harmlessCreators start goroutines that only wait for a signal, flush a log or watch a certificate.
	harmlessCreators = []string{controllerRuntime, "runtime.", "os/signal.", "unique.", "k8s.io/klog/", "k8s.io/component-base/logs.", "context."}

	// plumbing is what a reconciler holds to do its work with, and keeps nothing in that it would miss.
	plumbing = []string{controllerRuntime, "k8s.io/client-go/", "k8s.io/apimachinery/pkg/runtime", "k8s.io/apimachinery/pkg/api/", "k8s.io/klog/",
		"github.com/go-logr/", "github.com/prometheus/", "go.uber.org/zap", "go.opentelemetry.io/", "log.", "log/", "net/http.", "regexp.", "math/rand", "context.", "time.", "text/template"}
	// stateful types are of use only if they outlast a call. A lock says the same of what is beside it.
	stateful = []string{"sync.Mutex", "sync.RWMutex", "sync.Map", "sync/atomic.", "golang.org/x/time/rate.",
		"k8s.io/client-go/tools/cache.", "k8s.io/client-go/util/flowcontrol.", "k8s.io/client-go/util/workqueue."}
)

func hasAnyPrefix(text string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// ownGoroutines says where each of the operator's living goroutines was started.
func ownGoroutines() (places []string) {
	stacks := make([]byte, 1<<20)
	stacks = stacks[:runtime.Stack(stacks, true)]
	for _, match := range createdBy.FindAllStringSubmatch(string(stacks), -1) {
		if creator, place := match[1], match[2]; !hasAnyPrefix(creator, harmlessCreators) {
			places = append(places, creator+" starts one, at "+place)
		}
	}
	return places
}

func (o *Operator) findGoroutines() {
	o.startUpGoroutines = ownGoroutines()
	for _, place := range o.startUpGoroutines {
		o.find(wire.FindingGoroutine, "%s", place)
	}
}

// logLostGoroutines is for those that the search of the source has missed, such as a library's.
func (o *Operator) logLostGoroutines() {
	for _, place := range ownGoroutines() {
		if !slices.Contains(o.startUpGoroutines, place) {
			o.manager.log.Error(nil, "A goroutine has outlived its reconcile, and is dropped", "goroutine", place)
		}
	}
}

// findState looks in a reconciler for what it would keep between reconciles. The importer has read the source for assignments.
func (o *Operator) findState(c *controller) {
	var visit func(path string, value reflect.Value, depth int)
	visit = func(path string, value reflect.Value, depth int) {
		for (value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface) && !value.IsNil() {
			value = value.Elem()
		}
		switch name := typeName(value.Type()); {
		case strings.HasPrefix(name, controllerRuntime+"pkg/internal/controller.Controller["):
			o.find(wire.FindingSource, "controller %s can add watches as it runs, through %s; a reconcile that does is repeated every %s instead", c.Name, path, lateWatchPoll)
		case value.Kind() == reflect.Func:
		case hasAnyPrefix(name, stateful), value.Kind() == reflect.Chan && !value.IsNil():
			if !o.launch.KeepsMemory {
				o.find(wire.FindingMemory, "controller %s has %s, a %s", c.Name, path, name)
			}
		case value.Kind() == reflect.Struct && depth < maxStateDepth && !hasAnyPrefix(name, plumbing):
			for i := range value.NumField() {
				visit(path+"."+value.Type().Field(i).Name, value.Field(i), depth+1)
			}
		}
	}
	reconciler := reflect.ValueOf(c.reconciler)
	if strings.HasPrefix(typeName(reconciler.Type()), controllerRuntime+"pkg/reconcile.objectReconcilerAdapter[") {
		reconciler = field(reconciler, "objReconciler").Elem()
	}
	name := typeName(reconciler.Type())
	visit(name[strings.LastIndex(name, "/")+1:], reconciler, 0)
}
