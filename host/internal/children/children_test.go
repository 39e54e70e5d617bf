package children

import (
	"math/rand/v2"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	claim = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	pod   = schema.GroupKind{Kind: "Pod"}
)

func TestAChildThatIsWanted(t *testing.T) {
	owned, recreating := Wanted{Lifecycle: Owned}, Wanted{Lifecycle: Owned, Recreate: true}
	adopting, unproven := Wanted{Lifecycle: Owned, Adopt: true}, Pass{Unproven: true}
	refused := func(reason Reason) Decision { return Decision{Action: Refuse, Reason: reason} }
	for name, c := range map[string]struct {
		wanted Wanted
		stored *Stored
		pass   Pass
		want   Decision
	}{
		"absent":     {owned, nil, unproven, Decision{Action: Create, Lifecycle: Owned}},
		"up to date": {owned, &Stored{Relation: Child, UpToDate: true}, Pass{}, Decision{Action: Keep, Lifecycle: Owned}},
		"changed":    {owned, &Stored{Relation: Child}, Pass{}, Decision{Action: Update, Lifecycle: Owned}},
		"createOnly": {Wanted{Lifecycle: Owned, CreateOnly: true}, &Stored{Relation: Child}, Pass{}, Decision{Action: Keep, Lifecycle: Owned, CreateOnly: true}},

		"nobody's":                    {owned, &Stored{}, Pass{}, refused(NotAChild)},
		"nobody's, adopted":           {adopting, &Stored{}, Pass{}, Decision{Action: Adopt, Lifecycle: Owned}},
		"another controller's":        {adopting, &Stored{OtherController: true}, Pass{}, refused(OfOtherController)},
		"another parent's":            {adopting, &Stored{Relation: OtherParentsChild}, Pass{}, refused(OfOtherParent)},
		"another plugin's":            {adopting, &Stored{Relation: OtherPluginsChild}, Pass{}, refused(OfOtherPlugin)},
		"abandoned":                   {owned, &Stored{Relation: Abandoned}, Pass{}, refused(OfOtherParent)},
		"abandoned, adopted":          {adopting, &Stored{Relation: Abandoned}, Pass{}, Decision{Action: Adopt, Lifecycle: Owned}},
		"taken by another controller": {owned, &Stored{Relation: Child, OtherController: true}, Pass{}, refused(OfOtherController)},
		"tracked, with a controller": {
			Wanted{Lifecycle: Tracked}, &Stored{Relation: Child, OtherController: true}, Pass{}, Decision{Action: Update, Lifecycle: Tracked},
		},

		"no longer createOnly": {owned, &Stored{Relation: Child, CreateOnly: true}, Pass{}, Decision{Action: Update, Lifecycle: Owned}},
		"no longer createOnly, unproven": {
			owned, &Stored{Relation: Child, CreateOnly: true}, unproven, Decision{Action: Keep, Lifecycle: Owned, CreateOnly: true, Held: true},
		},
		"no longer retained, unproven": {owned, &Stored{Relation: Child, Lifecycle: Retained}, unproven, Decision{Action: Update, Lifecycle: Retained, Held: true}},
		"adopted, unproven":            {adopting, &Stored{}, unproven, Decision{Action: Adopt, Lifecycle: Retained, Held: true}},

		"immutable":             {owned, &Stored{Relation: Child, Immutable: true}, Pass{}, refused(IsImmutable)},
		"recreated":             {recreating, &Stored{Relation: Child, Immutable: true, Kind: pod}, Pass{}, Decision{Action: Recreate, Lifecycle: Owned}},
		"a claim":               {recreating, &Stored{Relation: Child, Immutable: true, Kind: claim}, Pass{}, refused(HoldsData)},
		"a Pod that has claims": {recreating, &Stored{Relation: Child, Immutable: true, Kind: pod, EphemeralClaims: true}, Pass{}, refused(HoldsData)},
		"retained":              {Wanted{Lifecycle: Retained, Recreate: true}, &Stored{Relation: Child, Immutable: true}, Pass{}, refused(HoldsData)},
		"a StatefulSet": {
			recreating, &Stored{Relation: Child, Immutable: true, Kind: statefulSet}, Pass{}, Decision{Action: Recreate, Lifecycle: Owned, OrphanDependents: true},
		},
		"the owner of a sibling": {
			recreating, &Stored{Relation: Child, Immutable: true, OwnsChildren: true}, Pass{}, Decision{Action: Recreate, Lifecycle: Owned, OrphanDependents: true},
		},
		"a custom object": {
			recreating, &Stored{Relation: Child, Immutable: true, Custom: true}, Pass{}, Decision{Action: Recreate, Lifecycle: Owned, OrphanDependents: true},
		},
		"recreated, unproven": {recreating, &Stored{Relation: Child, Immutable: true}, unproven, Decision{Action: Refuse, Reason: NotProven, Held: true}},
		"recreated by the last good version too": {
			recreating, &Stored{Relation: Child, Immutable: true}, Pass{Unproven: true, LastGoodDeletes: true}, Decision{Action: Recreate, Lifecycle: Owned},
		},
	} {
		if got := Decide(&c.wanted, c.stored, c.pass); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAChildThatIsNotWanted(t *testing.T) {
	owned, password := Stored{Relation: Child, Lifecycle: Owned}, Stored{Relation: Child, Lifecycle: Owned, CreateOnly: true}
	taken, retained := Stored{Relation: Child, Lifecycle: Owned, OtherController: true}, Stored{Relation: Child, Lifecycle: Retained}
	held := Decision{Action: Keep, Reason: NotProven, Held: true}
	for name, c := range map[string]struct {
		stored Stored
		pass   Pass
		want   Decision
	}{
		"dropped":                     {owned, Pass{}, Decision{Action: Prune}},
		"read by name":                {owned, Pass{ReadByName: true}, Decision{Action: Prune}},
		"createOnly":                  {password, Pass{}, Decision{Action: Prune}},
		"createOnly and read by name": {password, Pass{ReadByName: true}, Decision{Action: Keep}},
		"being deleted":               {Stored{Relation: Child, Lifecycle: Owned, Deleting: true}, Pass{}, Decision{Action: Keep}},
		"of a later format":           {Stored{Relation: Child, Lifecycle: "leased"}, Pass{ParentGoes: true}, Decision{Action: Keep}},
		"retained":                    {retained, Pass{}, Decision{Action: Leave}},
		"taken":                       {taken, Pass{}, Decision{Action: Release}},
		"tracked, with a controller":  {Stored{Relation: Child, Lifecycle: Tracked, OtherController: true}, Pass{}, Decision{Action: Prune}},
		"its phase failed":            {owned, Pass{PhaseIncomplete: true}, Decision{Action: Keep, Reason: PhaseIncomplete}},
		"a plugin is missing":         {owned, Pass{PluginMissing: true}, Decision{Action: Keep, Reason: PluginMissing, Held: true}},
		"its own plugin was deleted":  {owned, Pass{PluginMissing: true, PluginDeleted: true}, Decision{Action: Prune}},
		"pruning is held":             {owned, Pass{PruningHeld: true, LastGoodDeletes: true}, held},
		"unproven":                    {owned, Pass{Unproven: true}, held},
		"the last good version too":   {owned, Pass{Unproven: true, LastGoodDeletes: true}, Decision{Action: Prune}},
		"the parent goes":             {password, Pass{ParentGoes: true, Unproven: true, ReadByName: true}, Decision{Action: Prune}},
		"retained, the parent goes":   {retained, Pass{ParentGoes: true}, Decision{Action: Keep}},
		"taken, the parent goes":      {taken, Pass{ParentGoes: true}, Decision{Action: Release}},
	} {
		if got := Decide(nil, &c.stored, c.pass); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func randomCase(random *rand.Rand) (*Wanted, Stored, Pass) {
	flip := func() bool { return random.IntN(3) == 0 }
	lifecycles := []Lifecycle{Owned, Tracked, Retained, Left, ""}
	var wanted *Wanted
	if !flip() {
		wanted = &Wanted{Lifecycle: lifecycles[random.IntN(3)], CreateOnly: flip(), Adopt: flip(), Recreate: !flip()}
	}
	stored := Stored{
		Kind: []schema.GroupKind{claim, pod, statefulSet}[random.IntN(3)], Relation: Child, Lifecycle: lifecycles[random.IntN(5)],
		CreateOnly: flip(), OtherController: flip(), Deleting: flip(), UpToDate: flip(), Immutable: flip(), Custom: flip(), EphemeralClaims: flip(),
	}
	if flip() {
		stored.Relation = Relation(random.IntN(5))
	}
	pass := Pass{
		Unproven: flip(), ParentGoes: wanted == nil && flip(), ReadByName: flip(), PhaseIncomplete: flip(), PluginMissing: flip(),
		PruningHeld: flip(), LastGoodDeletes: flip(),
	}
	return wanted, stored, pass
}

func TestNoDecisionLosesWhatMustBeKept(t *testing.T) {
	random, seen := rand.New(rand.NewPCG(1, 1)), map[Action]int{}
	for range 50_000 {
		wanted, stored, pass := randomCase(random)
		d := Decide(wanted, &stored, pass)
		seen[d.Action]++
		deletes := d.Action == Prune || d.Action == Recreate
		overwrites := d.Action == Update || d.Action == Recreate
		isOthers := stored.Relation == OtherParentsChild || stored.Relation == OtherPluginsChild
		for rule, broken := range map[string]bool{
			"another's child is left alone":                                 isOthers && d.Action != Keep && d.Action != Refuse,
			"only what is unwanted and not retained is pruned":              d.Action == Prune && (wanted != nil || stored.Lifecycle.IsKept()),
			"what another controller took is not deleted":                   deletes && stored.Lifecycle == Owned && wanted == nil && stored.OtherController,
			"an unproven version deletes only what the last good one would": deletes && pass.Unproven && !pass.LastGoodDeletes && !pass.ParentGoes,
			"nothing is pruned under a hold":                                d.Action == Prune && !pass.ParentGoes && (pass.PluginMissing || pass.PruningHeld),
			"a claim is never recreated":                                    d.Action == Recreate && stored.Kind == claim,
			"a StatefulSet's claims outlive it":                             d.Action == Recreate && stored.Kind == statefulSet && !d.OrphanDependents,
			"a createOnly child is never overwritten":                       overwrites && wanted.CreateOnly,
			"an unproven version does not end createOnly":                   overwrites && pass.Unproven && stored.Relation == Child && stored.CreateOnly,
			"a refusal has a reason":                                        d.Action == Refuse && d.Reason == "",
		} {
			if broken {
				t.Fatalf("%s, but wanted %+v, stored %+v and pass %+v give %+v", rule, wanted, stored, pass, d)
			}
		}
	}
	if len(seen) != 8 { // all but Create
		t.Errorf("the cases reach only %v", seen)
	}
}
