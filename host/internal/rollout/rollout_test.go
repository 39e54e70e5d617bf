package rollout

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

var (
	v1, v2, v3 = Version{Digest: "1"}, Version{Digest: "2"}, Version{Digest: "3"}
	start      = time.Unix(1000, 0)
	policy     = Policy{Probation: 10 * time.Second, MaxPrunePercent: 50}
)

func some(count int) Sample { return Sample{count, "Thing a: boom"} }

// tried gives v2 its trial: a step to begin it, one with the evidence, and one after the time has passed.
func tried(record Record, in Input, after time.Duration) (State, Decision) {
	in.Now, in.Offer, in.Wanted = start, Loaded, v2
	if in.Loaded == nil {
		in.Loaded = []Version{v1, v2}
	}
	state, decision := Step(State{Record: record}, in)
	in.Evidence.Trial = decision.Trial
	state, _ = Step(state, in)
	in.Now = start.Add(after)
	return Step(state, in)
}

func things(t TypeEvidence) Evidence {
	t.Name = "things"
	return Evidence{Types: []TypeEvidence{t}}
}

func pruning(before, now, held int) Evidence {
	return things(TypeEvidence{Handled: 1, Children: Children{Before: before, Now: now, Held: map[string]Sample{"Secret": {held, "ns/a"}}}})
}

func TestWhatATrialWaitsFor(t *testing.T) {
	with := func(edit func(*Policy)) Policy {
		edited := policy
		edit(&edited)
		return edited
	}
	approved := with(func(p *Policy) { p.Approved = v2.Digest })
	dropsField := Evidence{CRDs: CRDs{Losses: []string{"drop spec.size"}}}
	twoTypes := func(second TypeEvidence) Evidence {
		return Evidence{Types: []TypeEvidence{{Name: "things", Handled: 5}, second}}
	}
	for name, c := range map[string]struct {
		in   Input
		want WaitReason
		says string
	}{
		"no objects":              {Input{Evidence: things(TypeEvidence{})}, NoWait, ""},
		"handled":                 {Input{Evidence: things(TypeEvidence{Handled: 1})}, NoWait, ""},
		"a longer probation":      {Input{Policy: with(func(p *Policy) { p.Probation = time.Hour })}, WaitTime, "1h0m0s"},
		"a canary":                {Input{Policy: with(func(p *Policy) { p.Canary = "a=b" })}, WaitCanary, "selector"},
		"a type is not served":    {Input{Evidence: Evidence{NotServed: "no CRD"}}, WaitServed, "no CRD"},
		"passes are due":          {Input{Evidence: things(TypeEvidence{Handled: 1, Pending: 1})}, WaitPasses, "things"},
		"a crash in an outage":    {Input{Evidence: things(TypeEvidence{Pending: 1, Undecided: some(1)})}, WaitPasses, "Thing a: boom"},
		"one is paused":           {Input{Evidence: things(TypeEvidence{Handled: 1, SetAside: some(1)})}, NoWait, ""},
		"all are paused":          {Input{Evidence: things(TypeEvidence{SetAside: some(2)})}, WaitProof, "Thing a"},
		"a type's are paused":     {Input{Evidence: twoTypes(TypeEvidence{SetAside: some(1)})}, NoWait, ""},
		"a type's meet an outage": {Input{Evidence: twoTypes(TypeEvidence{Name: "others", Blocked: some(1)})}, WaitProof, "any of the others"},
		"one is poisoned":         {Input{Evidence: things(TypeEvidence{Handled: 3, Crashed: some(1), Regressed: some(1)})}, NoWait, ""},
		"all crash both":          {Input{Evidence: things(TypeEvidence{Crashed: some(3)})}, WaitCrashes, "boom"},
		"a type's crash both":     {Input{Evidence: twoTypes(TypeEvidence{Name: "others", Crashed: some(1)})}, WaitCrashes, "no others"},
		"approval is not proof":   {Input{Policy: approved, Evidence: things(TypeEvidence{Crashed: some(3)})}, WaitCrashes, "boom"},
		"crashes and no module":   {Input{Loaded: []Version{v2}, Evidence: things(TypeEvidence{Handled: 1, Crashed: some(2), Unjudged: some(2)})}, WaitFallback, "not at hand"},
		"no crash and no module":  {Input{Loaded: []Version{v2}, Evidence: things(TypeEvidence{Handled: 1})}, NoWait, ""},

		"it prunes all":  {Input{Evidence: pruning(120, 120, 120)}, WaitApproval, "delete 120 of kind Secret, such as ns/a"},
		"it prunes nine": {Input{Evidence: pruning(9, 9, 9)}, NoWait, ""},
		"it prunes all but the paused": {Input{Evidence: things(TypeEvidence{Handled: 1, Children: Children{
			Before: 2, Now: 2, Paused: 8, Held: map[string]Sample{"Secret": {2, "ns/a"}},
		}})}, WaitApproval, "up to 8 children of paused objects"},
		"it prunes ten":         {Input{Evidence: pruning(19, 19, 10)}, WaitApproval, "delete 10"},
		"it prunes half":        {Input{Evidence: pruning(20, 20, 10)}, NoWait, ""},
		"it renames all":        {Input{Evidence: pruning(120, 240, 120)}, NoWait, ""},
		"a stricter percentage": {Input{Policy: with(func(p *Policy) { p.MaxPrunePercent = 5 }), Evidence: pruning(100, 100, 10)}, WaitApproval, "delete 10"},
		"the check is off":      {Input{Policy: with(func(p *Policy) { p.MaxPrunePercent = 100 }), Evidence: pruning(120, 120, 120)}, NoWait, ""},
		"pruning is approved":   {Input{Policy: approved, Evidence: pruning(120, 120, 120)}, NoWait, ""},
		"another is approved":   {Input{Policy: with(func(p *Policy) { p.Approved = v3.Digest }), Evidence: dropsField}, WaitApproval, "drop spec.size"},
		"a loss is approved":    {Input{Policy: approved, Evidence: dropsField}, NoWait, ""},
		"pruning is not reached": {
			Input{Evidence: things(TypeEvidence{Handled: 4, Unfinished: some(4), Children: Children{Before: 40, Now: 40, Unreached: 36}})}, WaitPruning, "36 of 40",
		},

		"no child is in sight":  {Input{Evidence: things(TypeEvidence{Handled: 1, Unseen: some(1)})}, WaitPruning, "cannot see"},
		"it keeps all in sight": {Input{Evidence: things(TypeEvidence{Handled: 1, Unseen: some(1), Children: Children{Before: 1, Now: 1}})}, NoWait, ""},

		"a shard is behind":  {Input{Shards: []Shard{{Name: "b", Record: Record{Serving: v1}, Wanted: v1}}}, WaitShards, "shard b"},
		"a shard is trying":  {Input{Shards: []Shard{{Name: "b", Record: Record{Serving: v2}, Wanted: v2}}}, WaitShards, "shard b"},
		"a shard has tried":  {Input{Shards: []Shard{{Record: Record{Serving: v2}, Tried: true}}}, NoWait, ""},
		"a shard refuses it": {Input{Shards: []Shard{{Record: Record{Serving: v1}, Wanted: v2}}}, NoWait, ""},
	} {
		if c.in.Policy == (Policy{}) {
			c.in.Policy = policy
		}
		state, decision := tried(Record{Serving: v1, LastGood: v1}, c.in, time.Minute)
		if decision.Wait.Reason != c.want || !strings.Contains(decision.Wait.Message, c.says) {
			t.Errorf("%s: it waits for %+v, want reason %d and %q", name, decision.Wait, c.want, c.says)
		}
		if promoted := c.want == NoWait; decision.Current != v2 || (state.LastGood == v2) != promoted || decision.OnTrial == promoted {
			t.Errorf("%s: state %+v, decision %+v", name, state, decision)
		}
	}
}

func TestWhatRollsAVersionBack(t *testing.T) {
	for name, c := range map[string]struct {
		in   Input
		want bool
	}{
		"two regressions":          {Input{Evidence: things(TypeEvidence{Handled: 9, Pending: 9, Regressed: some(2)})}, true},
		"the only object":          {Input{Evidence: things(TypeEvidence{Regressed: some(1)})}, true},
		"a type's only object":     {Input{Evidence: Evidence{Types: []TypeEvidence{{Handled: 5}, {Regressed: some(1)}}}}, true},
		"one, with others to come": {Input{Evidence: things(TypeEvidence{Pending: 1, Regressed: some(1)})}, false},
		"crashes of both":          {Input{Evidence: things(TypeEvidence{Crashed: some(5)})}, false},
		"in another shard":         {Input{Shards: []Shard{{Record: Record{Serving: v1, RolledBack: v2, Cause: "Thing a: boom"}}}}, true},
	} {
		c.in.Policy = policy
		state, decision := tried(Record{Serving: v1, LastGood: v1}, c.in, time.Second)
		rolledBack := reflect.DeepEqual(state.Record, Record{Serving: v1, LastGood: v1, RolledBack: v2, Cause: "Thing a: boom"})
		if rolledBack != c.want || (decision.Current == v1) != c.want || !decision.HoldsPruning {
			t.Errorf("%s: state %+v, decision %+v", name, state, decision)
		}
	}
}

func TestWhatServesAfterARestart(t *testing.T) {
	trying, rolledBack := Record{Serving: v2, LastGood: v1}, Record{Serving: v1, LastGood: v1, RolledBack: v2}
	for name, c := range map[string]struct {
		record Record
		in     Input
		want   Record
		holds  bool
	}{
		"a trial goes on":                {trying, Input{Offer: Loaded, Wanted: v2, Loaded: []Version{v1, v2}}, trying, true},
		"the old file is back":           {trying, Input{Offer: Loaded, Wanted: v1, Loaded: []Version{v1, v2}}, Record{Serving: v1, LastGood: v1}, false},
		"a third version":                {trying, Input{Offer: Loaded, Wanted: v3, Loaded: []Version{v1, v2, v3}}, Record{Serving: v3, LastGood: v1}, true},
		"the file is gone":               {trying, Input{Offer: Absent}, Record{LastGood: v1}, true},
		"the file does not load":         {trying, Input{Offer: Refused, Loaded: []Version{v1}}, Record{Serving: v1, LastGood: v1}, true},
		"nothing has loaded yet":         {trying, Input{Offer: Pending}, trying, true},
		"a rollback stands":              {rolledBack, Input{Offer: Loaded, Wanted: v2, Loaded: []Version{v1, v2}}, rolledBack, true},
		"a rollback, and an empty cache": {rolledBack, Input{Offer: Loaded, Wanted: v2, Loaded: []Version{v2}}, Record{LastGood: v1, RolledBack: v2}, true},
		"a rollback is accepted":         {rolledBack, Input{Offer: Loaded, Wanted: v1, Loaded: []Version{v1}}, Record{Serving: v1, LastGood: v1}, false},
		"the first version":              {Record{}, Input{Offer: Loaded, Wanted: v1, Loaded: []Version{v1}}, Record{Serving: v1}, true},
		"no trials": {
			trying, Input{Offer: Loaded, Wanted: v2, Loaded: []Version{v2}, Policy: Policy{NoTrials: true}}, Record{Serving: v2, LastGood: v2}, false,
		},
	} {
		c.in.Now = start
		if state, decision := Step(State{Record: c.record}, c.in); !reflect.DeepEqual(state.Record, c.want) || decision.HoldsPruning != c.holds {
			t.Errorf("%s: state %+v, decision %+v", name, state, decision)
		}
	}
}

func TestTheFirstVersionNeedsProofButNoTime(t *testing.T) {
	if state, _ := tried(Record{}, Input{Policy: policy, Evidence: things(TypeEvidence{Handled: 1})}, 0); state.LastGood != v2 {
		t.Errorf("having handled an object: %+v", state)
	}
	if state, _ := tried(Record{}, Input{Policy: policy, Evidence: things(TypeEvidence{Crashed: some(1), Unjudged: some(1)})}, time.Hour); state.LastGood == v2 {
		t.Errorf("having crashed on all: %+v", state)
	}
}

func TestTimeInWhichATypeIsNotServedDoesNotCount(t *testing.T) {
	in := Input{Now: start, Offer: Loaded, Wanted: v2, Loaded: []Version{v1, v2}, Policy: policy}
	state, decision := Step(State{Record: Record{LastGood: v1}}, in)
	for _, step := range []struct {
		after     time.Duration
		notServed string
		want      WaitReason
	}{
		{0, "", WaitTime}, {6 * time.Second, "", WaitTime}, {time.Second, "gone", WaitServed}, {time.Hour, "", WaitTime},
		{3 * time.Second, "", WaitTime}, {time.Second, "", NoWait},
	} {
		in.Now, in.Evidence = in.Now.Add(step.after), Evidence{Trial: decision.Trial, NotServed: step.notServed}
		if state, decision = Step(state, in); decision.Wait.Reason != step.want {
			t.Fatalf("at %s it waits for %+v, want %d", in.Now.Sub(start), decision.Wait, step.want)
		}
	}
}

func TestAnApprovalCountsForOneRollout(t *testing.T) {
	in := Input{Policy: policy, Evidence: Evidence{CRDs: CRDs{Settled: true}}}
	in.Policy.Approved = v2.Digest
	state, _ := tried(Record{LastGood: v1}, in, time.Minute)
	in.Offer, in.Wanted, in.Loaded = Loaded, v2, []Version{v2}
	state, _ = Step(state, in)

	reconfigured := Version{Digest: v2.Digest, Settings: "other"}
	in.Wanted, in.Loaded = reconfigured, []Version{v2, reconfigured}
	for _, step := range []struct {
		approved string
		want     bool
	}{{v2.Digest, false}, {v3.Digest, false}, {v2.Digest, false}, {"", false}, {v2.Digest, true}} {
		var decision Decision
		in.Policy.Approved = step.approved
		if state, decision = Step(state, in); decision.Approved != step.want {
			t.Errorf("with %q: %+v", step.approved, decision)
		}
	}
}

func TestAVersionThatIsBeingReplacedIsNotPromoted(t *testing.T) {
	for _, offer := range []Offer{Pending, Refused} {
		in := Input{Policy: policy, Evidence: things(TypeEvidence{Handled: 1})}
		state, decision := tried(Record{LastGood: v1}, in, time.Second)
		in.Now, in.Offer, in.Loaded, in.Evidence.Trial = start.Add(time.Hour), offer, []Version{v1, v2}, decision.Trial
		if state, decision = Step(state, in); state.LastGood != v1 || decision.Wait.Reason != WaitWanted {
			t.Errorf("with offer %d: state %+v, decision %+v", offer, state, decision)
		}
	}
}

func TestAnApprovalOfCrashesShowsAllElseThatItAllows(t *testing.T) {
	evidence := pruning(20, 20, 20)
	evidence.Types[0].Crashed, evidence.Types[0].Unjudged, evidence.CRDs.Losses = some(2), some(2), []string{"drop spec.size"}
	in := Input{Loaded: []Version{v2}, Policy: policy, Evidence: evidence}
	_, decision := tried(Record{LastGood: v1}, in, time.Minute)
	if want := []string{"delete 20 of kind Secret, such as ns/a", "drop spec.size", "be promoted though it crashes on Thing a: boom"}; !reflect.DeepEqual(decision.Wait.Losses, want) {
		t.Errorf("it shows %q", decision.Wait.Losses)
	}
	evidence.Types[0].Pending = 1
	if _, decision = tried(Record{LastGood: v1}, in, time.Minute); decision.Wait.Losses != nil {
		t.Errorf("with a pass to come it offers %q", decision.Wait.Losses)
	}
}

func TestWhatLaterPassesAddToAnObservation(t *testing.T) {
	for name, c := range map[string]struct {
		first, next Observation
		want        Result
	}{
		"paused after it was handled":   {Observation{Result: Handled}, Observation{Result: Blocked, Generation: 1}, Handled},
		"it crashes only now and then":  {Observation{Result: CrashedBoth}, Observation{Result: Handled}, CrashedBoth},
		"a poisoned object is mended":   {Observation{Result: CrashedBoth}, Observation{Result: Handled, Generation: 1}, Handled},
		"a regression is worked around": {Observation{Result: Regressed}, Observation{Result: Handled, Generation: 1}, Regressed},
		"paused after an outage":        {Observation{Result: Undecided}, Observation{Result: SetAside}, SetAside},
		"another trial":                 {Observation{Result: Regressed}, Observation{Result: Blocked, Trial: 1}, Blocked},
	} {
		if got := c.first.Then(c.next).Result; got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
	renamed := Observation{Created: 2}.Then(Observation{Created: 1, Children: Children{Now: 6}})
	if renamed.Children.Before != 3 {
		t.Errorf("of 6 children the trial made 3, but before it there were %d", renamed.Children.Before)
	}
}
