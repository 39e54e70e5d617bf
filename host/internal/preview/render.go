package preview

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/controller/providertype"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// maxRounds ends a render whose plugins never stop writing.
const maxRounds = 10

// Input is a file of objects.
type Input struct {
	Name string
	Text []byte
}

// Render says what to render.
type Render struct {
	Options
	// Plugins is a plugin directory, or one module.
	Plugins string
	Inputs  []Input
	// Namespace is for the objects that need one and have none.
	Namespace string
}

// Rendering is the world once the passes have settled.
type Rendering struct {
	// Passes has the last pass of each object.
	Passes []v1alpha1.PassReport
	// Objects has each reconciled object, then what its passes wrote.
	Objects []*kube.Object
	Deleted []string
	// Notes say what makes the result other than a cluster's.
	Notes []string
}

// Types returns the types that the plugins would serve.
func (r Render) Types(ctx context.Context) ([]*providertype.Preview, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w, err := r.open(ctx, newFixedRandom())
	if err != nil {
		return nil, err
	}
	return w.preview.Types(ctx)
}

// subject is an object under one provider.
type subject struct {
	providerType string
	kube.Ref
}

type rendered struct {
	last    *app.PreviewPass
	touched []kube.Ref
}

// rounds is what the passes of a render have done so far.
type rounds struct {
	types  []*providertype.Preview
	order  []subject
	passes map[subject]*rendered
}

// Run gives every object passes until none writes anything.
func (r Render) Run(ctx context.Context) (*Rendering, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	random := newFixedRandom()
	w, err := r.open(ctx, random)
	if err != nil {
		return nil, err
	}
	done := rounds{passes: map[subject]*rendered{}}
	settled, err := done.settle(ctx, w)
	for err == nil && len(w.waiting) > 0 {
		if err := w.addWaiting(ctx); err != nil {
			return nil, err
		}
		settled, err = done.settle(ctx, w)
	}
	if err != nil {
		return nil, err
	}
	if len(done.order)+len(w.admission.admitted) == 0 {
		return nil, nothingToRender(done.types)
	}
	result := Rendering{Notes: w.admission.notes}
	if !settled {
		result.Notes = append(result.Notes, fmt.Sprintf("the objects still change after %d passes each", maxRounds))
	}
	result.Notes = slices.Concat(result.Notes, refusals(done.types), random.notes())
	return &result, result.gather(ctx, w.preview, done.order, done.passes, w.admission.admitted)
}

// settle starts its count again whenever a binding brings a new type.
func (r *rounds) settle(ctx context.Context, w *world) (settled bool, _ error) {
	for left := maxRounds; left > 0; left-- {
		writes, known := w.cluster.Writes(), len(r.types)
		if err := r.run(ctx, w); err != nil || writes == w.cluster.Writes() {
			return true, err
		}
		if known > 0 && len(r.types) > known {
			left = maxRounds
		}
	}
	return false, nil
}

func (r *rounds) run(ctx context.Context, w *world) (err error) {
	r.types, err = w.preview.Types(ctx)
	if err == nil {
		err = w.preview.MarkBound(ctx, r.types)
	}
	if err != nil {
		return err
	}
	return eachPass(ctx, w.preview, r.types, "", func(s subject, pass *app.PreviewPass) error {
		if r.passes[s] == nil {
			r.passes[s], r.order = &rendered{}, append(r.order, s)
		}
		r.passes[s].last = pass
		for _, change := range pass.Changes {
			r.passes[s].touched = append(r.passes[s].touched, change.Ref)
		}
		return nil
	})
}

func eachPass(ctx context.Context, v *app.Preview, types []*providertype.Preview, namespace string, take func(subject, *app.PreviewPass) error) error {
	for _, t := range types {
		if t.Problem != nil || t.Plan.OnlyReviews() {
			continue
		}
		objects, err := v.Objects(ctx, t, namespace)
		if err != nil {
			return err
		}
		for _, object := range objects {
			pass, err := v.Pass(ctx, t, object, nil)
			if pass != nil {
				err = take(subject{t.Name, object}, pass)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", object, err)
			}
		}
	}
	return nil
}

func refusals(types []*providertype.Preview) (notes []string) {
	for _, t := range types {
		for _, plugin := range slices.Sorted(maps.Keys(t.Refused)) {
			notes = append(notes, fmt.Sprintf("plugin %s is left out of %s: %v", plugin, t.Name, t.Refused[plugin]))
		}
	}
	return notes
}

func nothingToRender(types []*providertype.Preview) error {
	if len(types) == 0 {
		return errors.New("the plugins provide no type; an extension needs its provider beside it")
	}
	var kinds []string
	for _, t := range types {
		kinds = append(kinds, t.Key.String())
	}
	return fmt.Errorf("the files hold no object that the plugins reconcile; they serve %s", strings.Join(kinds, ", "))
}

func (r *Rendering) gather(ctx context.Context, v *app.Preview, order []subject, passes map[subject]*rendered, admitted []kube.Ref) error {
	var refs []kube.Ref
	for _, s := range order {
		pass := passes[s].last
		r.Passes = append(r.Passes, pass.PassReport)
		if pass.HeldBack {
			r.Notes = append(r.Notes, heldBackNote(s.Ref))
		}
		written := slices.Concat(pass.Children, passes[s].touched)
		slices.SortStableFunc(written, byName)
		refs = append(append(refs, s.Ref), written...)
	}
	seen := map[string]bool{}
	for _, ref := range append(refs, admitted...) {
		id := ref.Resource.Group + " " + ref.String()
		if seen[id] {
			continue
		}
		seen[id] = true
		object, err := v.Get(ctx, ref)
		switch {
		case err != nil:
			return err
		case object == nil:
			r.Deleted = append(r.Deleted, ref.String())
		default:
			r.Objects = append(r.Objects, object)
		}
	}
	return nil
}

func byName(a, b kube.Ref) int { return strings.Compare(a.String(), b.String()) }

func heldBackNote(object kube.Ref) string {
	return fmt.Sprintf("%s asked for a connection, a command or an HTTP request other than GET, which was held back; a real pass may go further", object)
}
