package importer

import (
	"path/filepath"
	"regexp"
	"slices"
)

const (
	controllerRuntime = "sigs.k8s.io/controller-runtime"
	metricsFilters    = controllerRuntime + "/pkg/metrics/filters"
	// apiServer is the one that package guest answers for.
	apiServer = "http://kubernetes.stagehost.invalid"
)

// edits are by package. guest/glue.go.txt uses the names that they add.
var edits = map[string][]edit{
	"runtime": {{declare: `
func StagehostReseed() {
	globalRand.init = false
	randinit()
	mrandinit(getg().m)
}

func StagehostIsIdle() bool { return runqempty(getg().m.p.ptr()) && sched.runq.empty() }

func StagehostStopTimers() {
	for _, each := range append([]timerWhen(nil), getg().m.p.ptr().timers.heap...) {
		each.timer.stop()
	}
}`}},

	// A generator that start-up has made would give the same names and passwords in every call.
	"math/rand": {{function: "NewSource", body: "return stagehostNote(newSource(seed))", declare: `
var StagehostIsServing bool
var stagehostSources []Source

func stagehostNote(source Source) Source {
	if !StagehostIsServing {
		stagehostSources = append(stagehostSources, source)
	}
	return source
}

func StagehostReseed() {
	for _, source := range stagehostSources {
		stagehostFill(source.(*rngSource))
	}
}

// Seed would keep only 31 bits, and then names would repeat after some thousands of calls.
func stagehostFill(source *rngSource) {
	for i := range source.vec {
		source.vec[i] = int64(runtime_rand())
	}
}`}},
	"math/rand/v2": {
		{function: "NewPCG", body: "p := &PCG{seed1, seed2}; stagehostNote(func() { p.Seed(Uint64(), Uint64()) }); return p"},
		{function: "NewChaCha8", swap: [2]string{"return c", "stagehostNote(func() { c.Seed(stagehostSeed()) }); return c"}, declare: `
var StagehostIsServing bool
var stagehostReseeds []func()

func stagehostNote(reseed func()) {
	if !StagehostIsServing {
		stagehostReseeds = append(stagehostReseeds, reseed)
	}
}

func stagehostSeed() (seed [32]byte) {
	for i := range seed {
		seed[i] = byte(Uint32())
	}
	return seed
}

func StagehostReseed() {
	for _, reseed := range stagehostReseeds {
		reseed()
	}
}`},
	},

	// With no directory to look in, WASI says that a descriptor is bad. Programs expect to hear that there is no such file.
	"syscall": {{function: "errnoErr", prepend: "if e == EBADF { e = ENOENT }"}},
	// The linker sets these, so that the packages above need not be compiled again for other arguments.
	"os": {{declare: `
import "internal/stringslite"

var stagehostArgs, stagehostEnv string

func init() {
	Args = stagehostWords(stagehostArgs)
	for _, entry := range stagehostWords(stagehostEnv) {
		name, value, _ := stringslite.Cut(entry, "=")
		Setenv(name, value)
	}
}

// Each byte is two letters from a, and a dot ends a word.
func stagehostWords(encoded string) (words []string) {
	var word []byte
	for len(encoded) > 0 {
		if encoded[0] == '.' {
			words, word, encoded = append(words, string(word)), nil, encoded[1:]
		} else {
			word, encoded = append(word, (encoded[0]-'a')<<4|(encoded[1]-'a')), encoded[2:]
		}
	}
	return words
}`}},
	"os/signal": {{function: "Notify", body: "return"}},
	"net": {{function: "Dialer.DialContext", body: "return nil, &OpError{Op: \"dial\", Net: network, Err: errStagehostDial}", declare: `
import "errors"

var errStagehostDial = errors.New("an imported operator can make HTTP requests, and no other connections")`}},
	"net/http": {{
		function: "Transport.RoundTrip",
		body:     "return StagehostRoundTrip(t, req)",
		declare:  "var StagehostRoundTrip func(*Transport, *Request) (*Response, error)",
	}},

	"net/http/pprof": {{function: "init", body: "return", onlyShrinks: true}},

	"k8s.io/client-go/rest": {
		{function: "InClusterConfig", body: `return &Config{Host: "` + apiServer + `"}, nil`},
		// A limiter would sleep against the call's time, and start afresh in the next.
		{function: "NewRESTClient", prepend: `config.ContentType, config.AcceptContentTypes, rateLimiter = "application/json", "", nil`},
	},
	"k8s.io/apimachinery/pkg/util/net": {{function: "SetTransportDefaults", body: "return t", onlyShrinks: true}},
	"k8s.io/client-go/tools/events": {
		{function: "NewEventBroadcasterAdapter", remove: true, onlyShrinks: true},
		{function: "NewEventBroadcasterAdapterWithContext", remove: true, onlyShrinks: true},
	},
	"k8s.io/client-go/tools/leaderelection/resourcelock": {
		{function: "NewFromKubeconfig", body: `panic("an imported operator holds no election")`, onlyShrinks: true},
	},

	controllerRuntime + "/pkg/manager": {{function: "New", body: "return StagehostNew(config, options)", declare: `
import "k8s.io/client-go/rest"

var StagehostNew func(*rest.Config, Options) (Manager, error)`}},
	controllerRuntime + "/pkg/cache": {{
		function: "newCache",
		body:     "return func(config Config, namespace string) Cache { return StagehostNew(restConfig, opts, config, namespace) }",
		declare: `
import "k8s.io/client-go/rest"

var StagehostNew func(*rest.Config, Options, Config, string) Cache`,
	}},
	controllerRuntime + "/pkg/client/apiutil": {{function: "NewDynamicRESTMapper", body: "return StagehostNewMapper(cfg)", declare: `
import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
)

var StagehostNewMapper func(*rest.Config) (meta.RESTMapper, error)`}},
	controllerRuntime + "/pkg/internal/recorder": {
		{function: "Provider.GetEventRecorderFor", body: "return StagehostNew(p.scheme, name, true).(RESULT)"},
		{function: "Provider.GetEventRecorder", body: "return StagehostNew(p.scheme, name, false).(RESULT)", declare: `
import "k8s.io/apimachinery/pkg/runtime"

var StagehostNew func(scheme *runtime.Scheme, component string, isCore bool) any`},
	},
	// The guest must see through the closures, to tell the host what Owns does.
	controllerRuntime + "/pkg/handler": {{
		function: "TypedEnqueueRequestForOwner",
		swap:     [2]string{"WithLowPriorityWhenUnchanged(e)", "&stagehostOwner[object]{WithLowPriorityWhenUnchanged(e), e}"},
		declare: `
import (
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type stagehostOwner[object client.Object] struct {
	TypedEventHandler[object, reconcile.Request]
	owner *enqueueRequestForOwner[object]
}`,
	}},
	// The host serves the metrics. This would bring in an API server's authorizer, with CEL and gRPC.
	metricsFilters: {{function: "WithAuthenticationAndAuthorization", body: "return nil, nil", onlyShrinks: true}},
	controllerRuntime + "/pkg/leaderelection": {
		{function: "NewResourceLock", body: "return nil, nil", onlyShrinks: true},
	},

	"github.com/prometheus/client_golang/prometheus": {
		{function: "Registry.Register", prepend: "StagehostRegistered[r] = append(StagehostRegistered[r], c)"},
		{function: "gauge.Set", prepend: "StagehostSet[g] = true"},
		{function: "MetricVec.Reset", prepend: "StagehostDeleted = append(StagehostDeleted, StagehostDeletion{Desc: m.desc})"},
		{function: "MetricVec.Delete", prepend: "m.stagehostDelete(labels, nil)"},
		{function: "MetricVec.DeletePartialMatch", prepend: "m.stagehostDelete(labels, nil)"},
		{function: "MetricVec.DeleteLabelValues", prepend: "m.stagehostDelete(nil, lvs)", declare: `
type StagehostDeletion struct {
	Desc   *Desc
	Labels Labels
}

var (
	StagehostRegistered = map[*Registry][]Collector{}
	StagehostSet        = map[Metric]bool{}
	StagehostDeleted    []StagehostDeletion
)

func (m *MetricVec) stagehostDelete(named Labels, values []string) {
	labels, names := Labels{}, m.desc.variableLabels.names
	for name, value := range named {
		labels[name] = value
	}
	for _, curried := range m.curry {
		labels[names[curried.index]] = curried.value
	}
	for _, name := range names {
		if _, isSet := labels[name]; !isSet && len(values) > 0 {
			labels[name], values = values[0], values[1:]
		}
	}
	StagehostDeleted = append(StagehostDeleted, StagehostDeletion{m.desc, labels})
}`},
	},
}

// standIns take the place of whole packages that do not compile for wasm.
var standIns = map[string]string{
	"github.com/moby/term": `
import "errors"

type Winsize struct{ Height, Width uint16 }

func GetFdInfo(any) (uintptr, bool)        { return 0, false }
func IsTerminal(uintptr) bool              { return false }
func GetWinsize(uintptr) (*Winsize, error) { return nil, errors.New("there is no terminal") }`,
}

// unusedFiles would each bring in the clients of all of Kubernetes' groups.
var unusedFiles = map[string]string{"k8s.io/client-go/tools/leaderelection": "leasecandidate.go"}

var (
	protobufMethod = regexp.MustCompile(`\.(Marshal|MarshalTo|MarshalToSizedBuffer|Unmarshal|Size)$`)
	groupName      = regexp.MustCompile(`(?m)^const GroupName = "(.*)"`)
)

// shrinkAPI takes protobuf out of a package of k8s.io/api, since all requests are in JSON. Unless the operator may use the
// package's kinds, it also leaves them unregistered, so that the linker drops them.
func (o overlay) shrinkAPI(p *goPackage, isImported bool, groups []string) error {
	if slices.Contains(p.GoFiles, "generated.pb.go") {
		name := filepath.Join(p.Dir, "generated.pb.go")
		text, err := o.read(name)
		if err != nil {
			return err
		}
		o[name], _, err = editFunctions(text, func(function string) *edit {
			if protobufMethod.MatchString(function) {
				return &edit{remove: true}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	registration, _ := o.read(filepath.Join(p.Dir, "register.go")) // a package with none registers nothing
	group := groupName.FindSubmatch(registration)
	if group == nil || isImported || slices.Contains(groups, "*") {
		return nil
	}
	if slices.Contains(groups, string(group[1])) {
		return nil
	}
	return o.apply(p, edit{function: "addKnownTypes", body: "return nil", onlyShrinks: true})
}
