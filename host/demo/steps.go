package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/project"
	"github.com/stagehost/stagehost/host/internal/source"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

const patience = 2 * time.Minute

// demo does nothing more once a step has failed.
type demo struct {
	ctx     context.Context
	cluster *testenv.Cluster
	plugins string
	err     error
}

type object struct{ apiVersion, kind, namespace, name string }

func (o object) empty() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetAPIVersion(o.apiVersion)
	u.SetKind(o.kind)
	u.SetNamespace(o.namespace)
	u.SetName(o.name)
	return u
}

func (d *demo) do(work func() error) {
	if d.err == nil {
		d.err = work()
	}
}

func (d *demo) step(text string) {
	if d.err == nil {
		fmt.Printf("\n== %s\n", text)
	}
}

func (d *demo) install(example string, wasm []byte, err error) error {
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(d.plugins, example+".wasm"), wasm, 0o600)
}

func (d *demo) drop(example string) {
	d.do(func() error {
		wasm, err := os.ReadFile(filepath.Join(testenv.Root(), "bin", "examples", example+".wasm"))
		return d.install(example, wasm, err)
	})
}

func (d *demo) rebuild(example string, edits ...string) {
	d.do(func() error {
		wasm, err := testenv.Guest{Package: "examples/" + example, Edits: edits}.Build(d.ctx)
		return d.install(example, wasm, err)
	})
}

// build installs an example, unless this machine cannot build its language.
func (d *demo) build(example string, language project.Language) (isBuilt bool) {
	if err := testenv.CheckLanguage(d.ctx, language); err != nil {
		fmt.Printf("   Skipped %s: %v\n", example, err)
		return false
	}
	d.rebuild(example)
	return true
}

// create creates an example's sample, once its kind is served.
func (d *demo) create(example string) {
	d.do(func() error {
		text, err := os.ReadFile(filepath.Join(testenv.Root(), "examples", example, "sample.yaml"))
		if err != nil {
			return err
		}
		documents, err := source.Documents(text)
		if err != nil {
			return err
		}
		var sample unstructured.Unstructured
		if err := sample.UnmarshalJSON(documents[0]); err != nil {
			return err
		}
		return testenv.Until(d.ctx, patience, func() error { return d.cluster.Client.Create(d.ctx, &sample) })
	})
}

func (d *demo) delete(o object) {
	d.do(func() error {
		stored, err := d.get(o)
		if err != nil {
			return err
		}
		fmt.Printf("   %s/%s deleted (uid %s)\n", o.kind, o.name, stored.Get("metadata.uid"))
		return d.cluster.Client.Delete(d.ctx, o.empty())
	})
}

func (d *demo) get(o object) (gjson.Result, error) {
	u := o.empty()
	if err := d.cluster.Client.Get(d.ctx, client.ObjectKeyFromObject(u), u); err != nil {
		return gjson.Result{}, err
	}
	data, err := u.MarshalJSON()
	return gjson.ParseBytes(data), err
}

// await waits until a field has a value, and shows the object with its Ready condition and one more field.
func (d *demo) await(o object, path, want, show string) {
	d.do(func() error {
		return testenv.Until(d.ctx, patience, func() error {
			stored, err := d.get(o)
			if err != nil {
				return err
			}
			if got := stored.Get(path).String(); got != want {
				return fmt.Errorf("%s/%s: %s is %q, not %q", o.kind, o.name, path, got, want)
			}
			state := "exists"
			if condition := stored.Get(ready); condition.Exists() {
				state = fmt.Sprintf("Ready=%s (%s)", condition, stored.Get(reason))
			}
			if show != "" {
				state += ": " + stored.Get(show).String()
			}
			fmt.Printf("   %s/%s %s\n", o.kind, o.name, state)
			return nil
		})
	})
}

func (d *demo) awaitGone(o object) {
	d.do(func() error {
		return testenv.Until(d.ctx, patience, func() error {
			if _, err := d.get(o); !apierrors.IsNotFound(err) {
				return fmt.Errorf("%s/%s is still there", o.kind, o.name)
			}
			fmt.Printf("   %s/%s is gone\n", o.kind, o.name)
			return nil
		})
	})
}
