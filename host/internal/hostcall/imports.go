package hostcall

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

// Import is all that the host knows of one import. The table gives the fields by position, so that a row which leaves
// one out does not compile.
type Import struct {
	// grant is the kube verb that it needs, or one of the constants below.
	grant      string
	Effect     Effect
	dryRun     dryRun
	repetition repetition
	Redaction  Redaction
	decode     func(request []byte) call
}

var imports = map[string]Import{
	abi.ImportRequeue:      {noGrant, Local, runs, repeated, KeepNothing, typed((*Phase).requeue)},
	abi.ImportKubeGet:      {grant.Get, Reads, runs, repeated, MaskChildren, typed((*Phase).get)},
	abi.ImportKubeList:     {grant.List, Reads, runs, repeated, MaskChildren, typed((*Phase).list)},
	abi.ImportKubeChildren: {noGrant, Reads, runs, repeated, MaskChildren, typed((*Phase).children)},
	abi.ImportKubeDiscover: {noGrant, Reads, runs, repeated, KeepAll, typed((*Phase).discover)},
	abi.ImportKubeClusters: {clustersGrant, Reads, runs, repeated, KeepAll, typed((*Phase).clusters)},
	abi.ImportKubeApply:    {grant.Apply, Applies, serverChecks, repeated, MaskChildren, typed((*Phase).apply)},
	abi.ImportKubeCreate:   {grant.Create, Writes, serverChecks, unrepeatable, MaskObject, typed((*Phase).create)},
	abi.ImportKubePatch:    {grant.Patch, Writes, serverChecks, unrepeatable, MaskObject, typed((*Phase).patch)},
	abi.ImportKubeDelete:   {grant.Delete, Writes, serverChecks, unrepeatable, KeepAll, typed((*Phase).delete)},
	abi.ImportEvent:        {noGrant, Local, heldBack, omitted, KeepNothing, typed((*Phase).event)},
	abi.ImportStateGet:     {stateGrant, Computes, runs, repeated, KeepNothing, typed((*Phase).stateGet)},
	abi.ImportStateSet:     {stateGrant, Local, runs, repeated, KeepNothing, typed((*Phase).stateSet)},
	abi.ImportCacheGet:     {noGrant, Reads, runs, repeated, MaskAll, typed((*Phase).cacheGet)},
	abi.ImportCacheSet:     {noGrant, Local, heldBack, unrepeatable, KeepNothing, typed((*Phase).cacheSet)},
	abi.ImportHTTPFetch:    {httpGrant, Sends, heldBack, unrepeatable, MaskHTTP, typed((*Phase).fetch)},
	abi.ImportKubeExec:     {grant.Create, Streams, heldBack, unrepeatable, DropBytes, typed((*Phase).exec)},
	abi.ImportTCPOpen:      {tcpGrant, Streams, heldBack, unrepeatable, KeepAll, typed((*Phase).tcpOpen)},
	abi.ImportTCPWrite:     {connection, Streams, heldBack, unrepeatable, KeepAll, typed((*Phase).tcpWrite)},
	abi.ImportTCPRead:      {connection, Streams, heldBack, unrepeatable, DropBytes, typed((*Phase).tcpRead)},
	abi.ImportTCPClose:     {connection, Streams, heldBack, unrepeatable, KeepAll, typed((*Phase).tcpClose)},
	abi.ImportMetric:       {noGrant, Local, heldBack, repeated, KeepNothing, typed((*Phase).metric)},
	abi.ImportYAMLDecode:   {noGrant, Computes, runs, omitted, KeepNothing, typed((*Phase).yamlDecode)},
	abi.ImportGzipDecode:   {noGrant, Computes, runs, omitted, KeepNothing, typed((*Phase).gzipDecode)},
	abi.ImportGzipEncode:   {noGrant, Computes, runs, omitted, KeepNothing, typed((*Phase).gzipEncode)},
	abi.ImportCELCheck:     {noGrant, Computes, runs, omitted, KeepNothing, typed((*Phase).celCheck)},
	abi.ImportCELEval:      {noGrant, Computes, runs, omitted, KeepNothing, typed((*Phase).celEval)},

	wire.ImportRead:    {grant.List, Reads, runs, unrepeatable, MaskOperator, forOperators((*Phase).operatorRead)},
	wire.ImportGet:     {grant.Get, Reads, runs, unrepeatable, MaskOperator, forOperators((*Phase).operatorGet)},
	wire.ImportWrite:   {grant.Create, Writes, serverChecks, unrepeatable, MaskOperator, forOperators((*Phase).operatorWrite)},
	wire.ImportEvent:   {grant.Create, Local, heldBack, omitted, KeepNothing, forOperators((*Phase).operatorEvent)},
	wire.ImportMetrics: {noGrant, Local, heldBack, unrepeatable, KeepNothing, forOperators((*Phase).operatorMetrics)},
}

const (
	noGrant       = "none"
	clustersGrant = "clusters"
	stateGrant    = "state"
	httpGrant     = "http"
	tcpGrant      = "tcp"
	// connection needs one that tcp_open has made.
	connection = "connection"
)

// Effect is how far a call reaches.
type Effect int

// The effects.
const (
	// Computes has no effect, and Local has an answer that depends on nothing outside the pass.
	Computes Effect = iota + 1
	Local
	Reads
	// Sends reaches a server other than the API server. A replay does not send it again.
	Sends
	// Streams does too, with bytes that the host cannot tell a read from a write in. It is barred in reviews.
	Streams
	// Writes is barred in preflight and in reviews, and Applies in the status stage too.
	Writes
	Applies
)

// whyBarred says why a stage may not call an import, or is empty.
func whyBarred(name string, stage abi.Stage) string {
	switch effect := imports[name].Effect; {
	case stage == abi.StageConvert && effect > Local:
		return "a conversion depends on nothing but its object"
	case pipeline.IsAdmission(stage) && name == abi.ImportKubeChildren:
		return "the object may not exist yet"
	case name == wire.ImportWrite && stage != abi.StageNormal:
		return "an imported operator can write only in a reconcile, and not in a webhook or an event handler"
	case effect >= Streams && pipeline.IsAdmission(stage), effect >= Writes && stage == abi.StagePreflight, effect == Applies && stage == abi.StageStatus:
		return "move the call to a normal phase"
	}
	return ""
}

// dryRun is what becomes of a call in a dry run.
type dryRun int

const (
	runs dryRun = iota + 1
	// serverChecks has the API server check the write, and not store it.
	serverChecks
	// heldBack checks the request, and has no effect. A GET of http_fetch is sent all the same.
	heldBack
)

// repetition is what becomes of a call when its phase is replayed.
type repetition int

const (
	repeated repetition = iota + 1
	// omitted calls are pure, or are news only once.
	omitted
	// unrepeatable calls keep the run that made them from being remembered.
	unrepeatable
)

// Redaction is what a recording keeps of an answer, once the pass may have met a secret.
type Redaction int

// The redactions.
const (
	// KeepNothing is for an answer that a replay works out again.
	KeepNothing Redaction = iota + 1
	KeepAll
	// MaskChildren masks the objects that a plugin may have written, and MaskObject any.
	MaskChildren
	MaskObject
	MaskHTTP
	// MaskOperator masks every object but the reconciled one, since an imported operator leaves no marks on what it writes.
	MaskOperator
	MaskAll
	// DropBytes keeps an error, and puts one in the place of any result.
	DropBytes
)

// Imports returns the names of the calls.
func Imports() []string { return slices.Sorted(maps.Keys(imports)) }

// Lookup returns the zero value for an import that the host does not have.
func Lookup(name string) Import { return imports[name] }

// call is a request that has been decoded.
type call func(*Phase, context.Context) (json.RawMessage, error)

func typed[Request any](do func(*Phase, context.Context, Request) (json.RawMessage, error)) func([]byte) call {
	return func(data []byte) call {
		var request Request
		if len(data) > 0 {
			if err := json.Unmarshal(data, &request); err != nil {
				return failing(badRequest("the request is not what docs/abi.md describes: %v", err))
			}
		}
		return func(p *Phase, ctx context.Context) (json.RawMessage, error) { return do(p, ctx, request) }
	}
}

func failing(err error) call {
	return func(*Phase, context.Context) (json.RawMessage, error) { return nil, err }
}
