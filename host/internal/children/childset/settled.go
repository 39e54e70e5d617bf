package childset

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"weak"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// Most passes apply the same bytes as the one before, to a child that nobody has touched. If that pass found nothing to
// do, neither will this one, so it need not parse, hash or compare anything. Grants are checked all the same.

// seed is secret, so a guest cannot make two manifests collide.
var seed = maphash.MakeSeed()

// Settled holds the children that one pass found nothing to do about, for the next pass of the same parent. It is keyed
// by a digest of the manifest and of how it was applied.
type Settled map[digest]settledChild

type digest struct{ manifest, application uint64 }

type settledChild struct {
	name      abi.ObjectRef
	lifecycle children.Lifecycle
	// object is the very one that the cache held, which alone may keep it in memory.
	object weak.Pointer[kube.Object]
}

// Recall gives the set what an earlier pass has left.
func (s *Set) Recall(earlier Settled) { s.shared.earlier = earlier }

// Settled returns what this pass leaves, in all clusters.
func (s *Set) Settled() Settled { return s.shared.settled }

// Add makes an item of a manifest, and names it. Its cluster is left empty.
func (s *Set) Add(request *Application, manifest []byte) *Item {
	if len(request.Items) == 0 {
		how, _ := json.Marshal([]any{request.Author, request.Options, s.id, s.cluster, s.parent.Object.UID, s.parent.Object.APIVersion}) // plain values
		request.digest = maphash.Bytes(seed, how)
	}
	item := &Item{raw: manifest, digest: digest{maphash.Bytes(seed, manifest), request.digest}}
	request.Items = append(request.Items, item)
	if known, isKnown := s.shared.earlier[item.digest]; isKnown {
		item.Name = known.name
	} else {
		item.Err = item.parse()
	}
	return item
}

// Manifest returns the parsed one. The item must have no error.
func (item *Item) Manifest() *Manifest {
	if item.manifest == nil {
		_ = item.parse() // it has been parsed in an earlier pass
	}
	return item.manifest
}

func (item *Item) parse() (err error) {
	item.manifest, err = ParseManifest(item.raw)
	if err == nil {
		item.Name = item.manifest.Name()
	}
	return err
}

// recall sets the item's result if it is still settled.
func (a *applier) recall(ctx context.Context, item *Item) {
	known, isKnown := a.set.shared.earlier[item.digest]
	if !isKnown || !a.maySettle(item) {
		return
	}
	if live, _ := a.lookUp(ctx, item.Ref); live != nil && live == known.object.Value() { // the long way reports an error
		item.Stored = live
		item.wanted.Lifecycle = known.lifecycle
		item.isSettled = true
	}
}

// maySettle rules out all else that goes into a decision. A child that the pass has applied before keeps its first author.
func (a *applier) maySettle(item *Item) bool {
	return !a.isUnproven && !item.isRepeated && !item.Ref.Resource.Unwatchable && !a.session.IsDryRun()
}

func (a *applier) remember(items []*Item) {
	for _, item := range items {
		if !item.isSettled {
			continue
		}
		if a.set.shared.settled == nil {
			a.set.shared.settled = make(Settled, len(a.set.shared.earlier))
		}
		a.set.shared.settled[item.digest] = settledChild{name: item.Name, lifecycle: item.wanted.Lifecycle, object: weak.Make(item.Stored)}
	}
}
