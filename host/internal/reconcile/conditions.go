package reconcile

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

// A plugin may make up types without end, so only so many of each one's, and of that length, are put on record.
const (
	maxOwnedConditions = 32
	maxConditionType   = 316
)

// staleConditions puts on record the conditions that extensions have set in this pass, and returns the types whose
// plugins have all been deleted, or have left the type.
func (p *pass) staleConditions(ctx context.Context, status *pipeline.Status) sets.Set[string] {
	inventory := p.reconciler.Inventory
	known := inventory.ConditionOwners()
	if len(known) == 0 && len(p.assembly.Versions) == 1 {
		return nil
	}
	added := newOwners(known, status.ConditionAuthors(p.parent.object().Status()), p.request.Plan.Provider)
	if len(added) > 0 {
		if err := inventory.RecordConditionOwners(ctx, added); err != nil {
			p.reconciler.Log.Error(err, "Cannot record an extension's conditions; the next pass tries again", "object", p.request.Key)
		}
	}
	return abandoned(known, func(name string) bool { return p.assembly.Versions[name] == nil && !p.versions.isMissing(name) })
}

// newOwners leaves out the provider, unless it has set a type that an extension has too.
func newOwners(known []v1alpha1.ConditionOwner, authors map[string]string, provider string) (added []v1alpha1.ConditionOwner) {
	count := map[string]int{}
	onRecord := sets.New[string]()
	for _, owner := range known {
		count[owner.Plugin]++
		onRecord.Insert(owner.Type)
	}
	for _, conditionType := range slices.Sorted(maps.Keys(authors)) {
		owner := v1alpha1.ConditionOwner{Type: conditionType, Plugin: authors[conditionType]}
		fits := count[owner.Plugin] < maxOwnedConditions && len(conditionType) <= maxConditionType
		if fits && !slices.Contains(known, owner) && (owner.Plugin != provider || onRecord.Has(conditionType)) {
			added = append(added, owner)
			count[owner.Plugin]++
		}
	}
	return added
}

func abandoned(owners []v1alpha1.ConditionOwner, isGone func(plugin string) bool) sets.Set[string] {
	gone, kept := sets.New[string](), sets.New[string]()
	for _, owner := range owners {
		if isGone(owner.Plugin) {
			gone.Insert(owner.Type)
		} else {
			kept.Insert(owner.Type)
		}
	}
	return gone.Difference(kept)
}
