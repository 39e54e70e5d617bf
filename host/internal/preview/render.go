package preview

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/controller/providertype"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/offline"
	"github.com/stagehost/stagehost/host/internal/source"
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

// open puts the plugins into service on an offline cluster, until ctx ends.
func (r Render) open(ctx context.Context, cluster *offline.Cluster, random *fixedRandom) (*app.Preview, *admission, error) {
	engine := r.engineWith(random)
	context.AfterFunc(ctx, engine.Close)
	objects, err := r.read()
	if err != nil {
		return nil, nil, err
	}
	modules, err := loadAll(ctx, engine, r.Plugins)
	if err == nil {
		err = r.fill(cluster, modules, objects)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, kind := range cluster.Guessed() {
		r.Log.Info("Note: no CRD defines " + kind + ", so it is taken to be namespaced")
	}
	admitted, err := r.admit(ctx, cluster, modules, objects)
	if err != nil {
		return nil, nil, err
	}
	v, err := r.serve(ctx, cluster, modules)
	return v, admitted, err
}

// admit has a preview of its own, whose caches hold the objects as they were before.
func (r Render) admit(ctx context.Context, cluster *offline.Cluster, modules []module, objects []fileObject) (a *admission, err error) {
	a = &admission{cluster: cluster, namespace: r.Namespace}
	if !slices.ContainsFunc(modules, func(m module) bool { return len(m.Reviews) > 0 }) {
		return a, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a.preview, err = r.serve(ctx, cluster, modules)
	if err == nil {
		a.types, err = a.preview.Types(ctx)
	}
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if err := a.admit(ctx, object); err != nil {
			return nil, fmt.Errorf("%s: line %d: %w", object.file, object.Line(fieldOf(err)), err)
		}
	}
	return a, nil
}

func (r Render) serve(ctx context.Context, cluster *offline.Cluster, modules []module) (*app.Preview, error) {
	v, err := app.NewPreview(ctx, cluster.Config(), false, r.Log)
	if err != nil {
		return nil, err
	}
	plugins, err := v.Plugins(ctx)
	for _, m := range modules {
		err = errors.Join(err, v.Serve(m.Artifact, m.specAmong(plugins)))
	}
	return v, err
}

type fileObject struct {
	source.Document
	file string
}

func (o fileObject) isCRD() bool { return gjson.GetBytes(o.JSON, "kind").Str == kube.CRDs.Kind }

func (r Render) read() (objects []fileObject, _ error) {
	for _, input := range r.Inputs {
		documents, err := source.Objects(input.Text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", input.Name, err)
		}
		for _, document := range documents {
			objects = append(objects, fileObject{document, input.Name})
		}
	}
	return objects, nil
}

// fill adds CRDs before their objects. A plugin's own CRD takes the place of one in the files.
func (r Render) fill(cluster *offline.Cluster, modules []module, objects []fileObject) error {
	crds, err := app.OwnCRDs()
	if err != nil {
		return err
	}
	for _, m := range modules {
		crds = append(crds, m.CRDs...)
	}
	shipped := map[string]crd.Shipped{}
	for _, crd := range crds {
		shipped[crd.Name] = crd
	}
	for _, name := range slices.Sorted(maps.Keys(shipped)) {
		if err := cluster.Add(shipped[name].JSON, ""); err != nil {
			return fmt.Errorf("CRD %s: %w", name, err)
		}
	}
	for _, crdsNow := range []bool{true, false} {
		for _, object := range objects {
			if _, replaced := shipped[gjson.GetBytes(object.JSON, "metadata.name").Str]; object.isCRD() != crdsNow || crdsNow && replaced {
				continue
			}
			err := cluster.Add(object.JSON, r.Namespace)
			if mistake, inField := errors.AsType[*offline.FieldError](err); inField {
				return fmt.Errorf("%s: line %d: %w", object.file, object.Line(mistake.Path), err)
			} else if err != nil {
				return fmt.Errorf("%s: line %d: %w", object.file, object.Line(""), err)
			}
		}
	}
	return nil
}

// Types returns the types that the plugins would serve.
func (r Render) Types(ctx context.Context) ([]*providertype.Preview, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	v, _, err := r.open(ctx, offline.New(), newFixedRandom())
	if err != nil {
		return nil, err
	}
	return v.Types(ctx)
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

// Run gives every object passes until none writes anything.
func (r Render) Run(ctx context.Context) (*Rendering, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cluster, random := offline.New(), newFixedRandom()
	v, admission, err := r.open(ctx, cluster, random)
	if err != nil {
		return nil, err
	}
	result := Rendering{Notes: admission.notes}
	var order []subject
	var types []*providertype.Preview
	passes := map[subject]*rendered{}
	for round, writes := 1, -1; writes != cluster.Writes(); round++ {
		writes = cluster.Writes()
		if round > maxRounds {
			result.Notes = append(result.Notes, fmt.Sprintf("the objects still change after %d passes each", maxRounds))
			break
		}
		types, err = v.Types(ctx)
		if err != nil {
			return nil, err
		}
		err = eachPass(ctx, v, types, "", func(s subject, pass *app.PreviewPass) error {
			if passes[s] == nil {
				passes[s], order = &rendered{}, append(order, s)
			}
			passes[s].last = pass
			for _, change := range pass.Changes {
				passes[s].touched = append(passes[s].touched, change.Ref)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	if len(order)+len(admission.admitted) == 0 {
		return nil, nothingToRender(types)
	}
	result.Notes = slices.Concat(result.Notes, refusals(types), random.notes())
	return &result, result.gather(ctx, v, order, passes, admission.admitted)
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
