package rollout_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// behaviour is what a version of the simulated plugin does.
type behaviour struct {
	applies map[string]children.Wanted
	// crashes is how many of the objects it crashes on, once it has applied its children.
	crashes int
}

var (
	plain      = children.Wanted{Lifecycle: children.Owned}
	password   = children.Wanted{Lifecycle: children.Owned, CreateOnly: true}
	volume     = children.Wanted{Lifecycle: children.Retained}
	behaviours = []behaviour{
		{applies: map[string]children.Wanted{"config": plain, "password": password, "volume": volume}},
		{applies: map[string]children.Wanted{"settings": plain, "password": password, "volume": volume}},
		{applies: map[string]children.Wanted{}},
		{applies: map[string]children.Wanted{"config": plain, "password": plain, "volume": plain}, crashes: objects},
		{applies: map[string]children.Wanted{"added": plain}, crashes: objects / 2},
		{applies: map[string]children.Wanted{"config": plain, "password": password, "volume": volume}, crashes: 1},
	}
)

const objects = 8

type child struct {
	children.Stored
	// born tells it from an earlier one of its name, and writer is the version that gave it its content.
	born   int
	writer rollout.Version
}

type object struct {
	paused   bool
	children map[string]child
	observed rollout.Observation
}

// world is a host and its cluster, with nothing but the two pure decisions between them.
type world struct {
	t      *testing.T
	random *rand.Rand
	log    []string

	now      time.Time
	state    rollout.State
	decision rollout.Decision
	offer    rollout.Offer
	file     rollout.Version
	cache    map[rollout.Version]bool
	approved string
	outage   bool
	objects  []*object
	births   int

	behaviourOf map[rollout.Version]behaviour
	handled     map[rollout.Version]bool
	// kept is each object's children as the last good version last left them.
	kept []map[string]child
	// seen counts what the history has come to, so that the test can tell that it tests something.
	seen map[string]int
}

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("%s\nstate %+v\ndecision %+v\nhistory %q", fmt.Sprintf(format, args...), w.state, w.decision, w.log)
}

func (w *world) reload(b behaviour) {
	w.file = rollout.Version{Digest: fmt.Sprint("v", len(w.behaviourOf))}
	w.offer, w.behaviourOf[w.file] = rollout.Loaded, b
}

func (w *world) restart(record rollout.Record, keepCache bool) {
	w.state = rollout.State{Record: record}
	if !keepCache {
		clear(w.cache)
	}
	for _, o := range w.objects {
		o.observed = rollout.Observation{}
	}
}

func (w *world) happen() {
	events := []struct {
		name string
		do   func()
	}{
		{"reload", func() { w.reload(behaviours[w.random.IntN(len(behaviours))]) }},
		{"reload", func() { w.reload(behaviours[w.random.IntN(len(behaviours))]) }},
		{"old file", func() { w.offer, w.file = rollout.Loaded, w.state.LastGood }},
		{"bad file", func() { w.offer = rollout.Refused }},
		{"no file", func() { w.offer = rollout.Absent }},
		{"outage", func() { w.outage = !w.outage }},
		{"pause", func() { w.objects[w.random.IntN(objects)].paused = w.random.IntN(2) == 0 }},
		{"restart", func() { w.restart(w.state.Record, true) }},
		{"restart with no cache", func() { w.restart(w.state.Record, false) }},
		{"restore", func() {
			backup := w.state.Record
			backup.Serving = rollout.Version{}
			w.restart(backup, w.random.IntN(2) == 0)
		}},
		{"approve", func() { w.approved = w.file.Digest }},
	}
	event := events[w.random.IntN(len(events))]
	event.do()
	w.log = append(w.log, event.name+" "+w.file.Digest)
}

func (w *world) evidence() rollout.Evidence {
	things := rollout.TypeEvidence{Name: "things"}
	for i, o := range w.objects {
		if o.observed.Trial == w.decision.Trial {
			things.Add(fmt.Sprint("o", i), o.observed)
		} else {
			things.Pending++
		}
	}
	evidence := rollout.Evidence{Trial: w.decision.Trial, Types: []rollout.TypeEvidence{things}, CRDs: rollout.CRDs{Settled: true}}
	if w.outage {
		evidence.NotServed = "the API server is away"
	}
	return evidence
}

func (w *world) step() {
	w.now = w.now.Add(4 * time.Second)
	if w.offer == rollout.Loaded {
		w.cache[w.file] = true
	}
	before := w.state.Record
	w.state, w.decision = rollout.Step(w.state, rollout.Input{
		Now: w.now, Offer: w.offer, Wanted: w.file, Loaded: slices.Collect(maps.Keys(w.cache)), Evidence: w.evidence(),
		Policy: rollout.Policy{Probation: 10 * time.Second, MaxPrunePercent: 50, Approved: w.approved},
	})

	current := w.decision.Current
	if w.state.LastGood != before.LastGood {
		w.checkPromotion(before)
	}
	if !current.IsZero() && current == w.state.RolledBack {
		w.fail("a version that was rolled back serves")
	}
	if w.decision.OnTrial && (w.decision.Wait.Message == "" || !w.decision.HoldsPruning) {
		w.fail("a trial names no cause, or does not hold pruning")
	}
	if before.RolledBack.IsZero() && !w.state.RolledBack.IsZero() {
		w.seen["rollback"]++
	}
	w.seen[fmt.Sprint("wait ", w.decision.Wait.Reason)]++
}

func (w *world) checkPromotion(before rollout.Record) {
	promoted := w.state.LastGood
	switch b := w.behaviourOf[promoted]; {
	case !w.handled[promoted]:
		w.fail("a version that never handled an object is the last good one")
	case promoted == before.RolledBack:
		w.fail("a version that was rolled back is promoted")
	case w.approved == promoted.Digest:
		w.seen["approved promotion"]++
	case len(b.applies) == 0 && w.prunable() >= 10:
		w.fail("a version that prunes everything is promoted with no approval")
	}
	// What it prunes from now on is its own affair.
	w.kept = make([]map[string]child, objects)
}

func (w *world) prunable() (count int) {
	for _, o := range w.objects {
		for _, c := range o.children {
			if !c.Lifecycle.IsKept() && o.observed.Result != rollout.SetAside && !o.paused {
				count++
			}
		}
	}
	return count
}

func (w *world) pass(i int) {
	o, current := w.objects[i], w.decision.Current
	if current.IsZero() || w.outage {
		return
	}
	next := rollout.Observation{Trial: w.decision.Trial, Result: rollout.SetAside, Cause: "paused"}
	if !o.paused {
		w.run(i, &next)
	}
	o.observed = o.observed.Then(next)
}

func (w *world) run(i int, next *rollout.Observation) {
	o, current := w.objects[i], w.decision.Current
	b := w.behaviourOf[current]
	pass := children.Pass{Unproven: !w.state.LastGood.IsZero() && current != w.state.LastGood, PruningHeld: w.decision.HoldsPruning}
	for _, name := range slices.Sorted(maps.Keys(b.applies)) {
		next.Created += w.apply(o, name, b.applies[name], pass)
	}
	crashes := i < b.crashes
	for name, c := range o.children {
		_, applied := b.applies[name]
		switch d := children.Decide(nil, &c.Stored, pass); {
		case c.Lifecycle.IsKept():
			continue
		case applied:
		case crashes:
			next.Children.Unreached++
		case d.Action == children.Prune:
			delete(o.children, name)
		case d.Held:
			next.Children.Hold("ConfigMap", name)
		}
		next.Children.Now++
	}

	next.Cause = "boom"
	switch {
	case !crashes:
		next.Result, w.handled[current] = rollout.Handled, true
	case w.decision.Fallback.IsZero():
		next.Result = rollout.Unjudged
	case i < w.behaviourOf[w.decision.Fallback].crashes:
		next.Result = rollout.CrashedBoth
	default:
		next.Result = rollout.Regressed
	}
	w.checkChildren(i, current == w.state.LastGood)
}

func (w *world) apply(o *object, name string, wanted children.Wanted, pass children.Pass) (created int) {
	c, exists := o.children[name]
	var stored *children.Stored
	if exists {
		c.UpToDate = c.writer == w.decision.Current
		stored = &c.Stored
	}
	d := children.Decide(&wanted, stored, pass)
	if d.Action == children.Create {
		w.births++
		c.born = w.births
		if !d.Lifecycle.IsKept() {
			created = 1
		}
	}
	if d.Action != children.Keep {
		c.writer = w.decision.Current
	}
	c.Stored = children.Stored{Relation: children.Child, Lifecycle: d.Lifecycle, CreateOnly: d.CreateOnly}
	o.children[name] = c
	return created
}

// checkChildren holds each pass to what the last good version left.
func (w *world) checkChildren(i int, byLastGood bool) {
	o := w.objects[i]
	for name, was := range w.kept[i] {
		is, exists := o.children[name]
		switch {
		case !exists || is.born != was.born:
			w.fail("child %s of o%d, which the last good version keeps, was deleted", name, i)
		case was.CreateOnly && is.writer != was.writer, was.Lifecycle.IsKept() && !is.Lifecycle.IsKept():
			w.fail("child %s of o%d has lost its content or its protection: %+v, was %+v", name, i, is, was)
		case byLastGood && is != was:
			w.fail("back under the last good version, child %s of o%d is %+v, was %+v", name, i, is, was)
		}
	}
	if byLastGood {
		w.kept[i] = map[string]child{}
		for name := range w.behaviourOf[w.state.LastGood].applies {
			w.kept[i][name] = o.children[name]
		}
	}
}

func (w *world) tick(passChance float64) {
	w.step()
	for i := range objects {
		if w.random.Float64() < passChance {
			w.pass(i)
		}
	}
}

// calmDown ends every cause of a wait, and so the wait must end.
func (w *world) calmDown() {
	w.outage = false
	for _, o := range w.objects {
		o.paused = false
	}
	w.reload(behaviours[0])
	w.approved = w.file.Digest
	for range 8 {
		w.tick(1)
	}
	if w.state.LastGood != w.file || w.decision.HoldsPruning {
		w.fail("a good version with an approval is not promoted")
	}
}

func TestRandomHistoriesLoseNothing(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(400) {
		w := &world{
			t: t, random: rand.New(rand.NewPCG(seed, 14)), log: []string{fmt.Sprint("seed ", seed)}, now: time.Unix(1000, 0), seen: seen,
			cache: map[rollout.Version]bool{}, behaviourOf: map[rollout.Version]behaviour{}, handled: map[rollout.Version]bool{},
			kept: make([]map[string]child, objects),
		}
		for range objects {
			w.objects = append(w.objects, &object{children: map[string]child{}})
		}
		w.calmDown()
		for range 100 {
			if w.random.IntN(3) == 0 {
				w.happen()
			}
			w.tick(0.6)
		}
		w.calmDown()
	}
	wanted := []string{"rollback", "approved promotion"}
	for _, reason := range []rollout.WaitReason{rollout.WaitServed, rollout.WaitFallback, rollout.WaitTime, rollout.WaitPasses, rollout.WaitApproval} {
		wanted = append(wanted, fmt.Sprint("wait ", reason))
	}
	for _, what := range wanted {
		if seen[what] == 0 {
			t.Errorf("no history came to %q, only to %v", what, seen)
		}
	}
}
