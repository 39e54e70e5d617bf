package preview

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/offline"
	"github.com/stagehost/stagehost/host/internal/source"
)

// world is an offline cluster with a render's plugins and objects.
type world struct {
	Render
	cluster   *offline.Cluster
	modules   []module
	preview   *app.Preview
	admission admission
	// waiting are the objects whose kinds a plugin may yet define and bind itself to.
	waiting []fileObject
}

// open puts the plugins into service, until ctx ends.
func (r Render) open(ctx context.Context, random *fixedRandom) (*world, error) {
	engine := r.engineWith(random)
	context.AfterFunc(ctx, engine.Close)
	objects, err := r.read()
	if err != nil {
		return nil, err
	}
	w := &world{Render: r, cluster: offline.New()}
	w.admission = admission{cluster: w.cluster, namespace: r.Namespace}
	w.modules, err = loadAll(ctx, engine, r.Plugins)
	if err != nil {
		return nil, err
	}
	if err := addCRDs(w.cluster, w.modules, objects); err != nil {
		return nil, err
	}
	if w.mayBind() {
		objects, w.waiting = w.splitByServed(objects)
	}
	return w, w.add(ctx, objects)
}

func (w *world) mayBind() bool {
	return slices.ContainsFunc(w.modules, func(m module) bool {
		return slices.ContainsFunc(m.Provides, func(entry abi.Provides) bool { return entry.Kind == "" })
	})
}

func (w *world) splitByServed(objects []fileObject) (served, others []fileObject) {
	for _, object := range objects {
		fields := gjson.GetManyBytes(object.JSON, "apiVersion", "kind")
		if w.cluster.Serves(schema.FromAPIVersionAndKind(fields[0].Str, fields[1].Str).GroupKind()) {
			served = append(served, object)
		} else {
			others = append(others, object)
		}
	}
	return served, others
}

// addWaiting adds the objects whose kinds have been defined, or else all that are left.
func (w *world) addWaiting(ctx context.Context) error {
	served, others := w.splitByServed(w.waiting)
	if len(served) == 0 {
		served, others = others, nil
	}
	w.waiting = others
	return w.add(ctx, served)
}

// add stores and admits objects, and gives the passes caches that hold them.
func (w *world) add(ctx context.Context, objects []fileObject) (err error) {
	noted := len(w.cluster.Guessed())
	for _, object := range objects {
		if object.isCRD() {
			continue
		}
		if err := object.addTo(w.cluster, w.Namespace); err != nil {
			return err
		}
	}
	for _, kind := range w.cluster.Guessed()[noted:] {
		w.Log.Info("Note: no CRD defines " + kind + ", so it is taken to be namespaced")
	}
	if err := w.admit(ctx, objects); err != nil {
		return err
	}
	if w.preview != nil {
		return w.preview.Reconnect(ctx, w.cluster.Config())
	}
	w.preview, err = w.serve(ctx)
	return err
}

// admit has a preview of its own, whose caches hold the objects as they were before.
func (w *world) admit(ctx context.Context, objects []fileObject) (err error) {
	if !slices.ContainsFunc(w.modules, func(m module) bool { return len(m.Reviews) > 0 }) {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a := &w.admission
	a.preview, err = w.serve(ctx)
	if err == nil {
		a.types, err = a.preview.Types(ctx)
	}
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := a.admit(ctx, object); err != nil {
			return fmt.Errorf("%s: line %d: %w", object.file, object.Line(fieldOf(err)), err)
		}
	}
	return nil
}

func (w *world) serve(ctx context.Context) (*app.Preview, error) {
	v, err := app.NewPreview(ctx, w.cluster.Config(), false, w.Log)
	if err != nil {
		return nil, err
	}
	plugins, err := v.Plugins(ctx)
	for _, m := range w.modules {
		err = errors.Join(err, v.Serve(m.Artifact, m.specAmong(plugins)))
	}
	return v, err
}

type fileObject struct {
	source.Document
	file string
}

func (o fileObject) isCRD() bool { return gjson.GetBytes(o.JSON, "kind").Str == kube.CRDs.Kind }

func (o fileObject) addTo(cluster *offline.Cluster, namespace string) error {
	err := cluster.Add(o.JSON, namespace)
	if mistake, inField := errors.AsType[*offline.FieldError](err); inField {
		return fmt.Errorf("%s: line %d: %w", o.file, o.Line(mistake.Path), err)
	}
	if err != nil {
		return fmt.Errorf("%s: line %d: %w", o.file, o.Line(""), err)
	}
	return nil
}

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

// addCRDs adds the host's, the plugins' and those among the objects. A plugin's own takes the place of one in the files.
func addCRDs(cluster *offline.Cluster, modules []module, objects []fileObject) error {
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
	for _, object := range objects {
		if _, replaced := shipped[gjson.GetBytes(object.JSON, "metadata.name").Str]; !object.isCRD() || replaced {
			continue
		}
		if err := object.addTo(cluster, ""); err != nil {
			return err
		}
	}
	return nil
}
