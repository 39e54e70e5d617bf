package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/host/internal/source"
)

const clusterProgram = "stagehost-cluster"

// startLocalCluster returns once the cluster is ready. It stops when ctx ends, and wait returns when it has.
func startLocalCluster(ctx context.Context, dir string) (wait func() error, _ error) {
	self, _ := os.Executable()
	program, err := exec.LookPath(filepath.Join(filepath.Dir(self), clusterProgram))
	if err != nil {
		program, err = exec.LookPath(clusterProgram)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is neither beside this program nor on the PATH; build it with make cluster, or pass --kubeconfig or --context", clusterProgram)
	}
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, program, "--dir", dir, "--fake-workloads")
	cmd.Stderr, cmd.WaitDelay, cmd.Cancel = &complaint, 10*time.Second, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	wait = func() error {
		_, _ = io.Copy(io.Discard, output)
		return errors.Join(errors.New("the local cluster has stopped"), cmd.Wait(), errors.New(strings.TrimSpace(complaint.String())))
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "Cluster ready") {
			return wait, nil
		}
	}
	return nil, wait()
}

// keepApplied applies the samples that have changed. It tries again until they are taken, since the CRD that
// they need may be a build away.
func (d *dev) keepApplied(ctx context.Context, saves <-chan struct{}) {
	const poll, patience = 250 * time.Millisecond, 5 * time.Second
	applied, reported := map[string]string{}, map[string]string{}
	for saved := (time.Time{}); ; {
		select {
		case <-ctx.Done():
			return
		case <-saves:
			saved = time.Now()
		case <-time.After(poll):
		}
		for _, path := range d.samples {
			text, err := os.ReadFile(path)
			if last, isApplied := applied[path]; saved.IsZero() || err == nil && isApplied && last == string(text) {
				continue
			}
			if err == nil {
				err = d.apply(ctx, text)
			}
			switch {
			case err == nil:
				applied[path], reported[path] = string(text), ""
				say("Applied %s", filepath.Base(path))
			case ctx.Err() == nil && time.Since(saved) > patience && reported[path] != err.Error():
				reported[path] = err.Error()
				say("%s is not applied yet: %v", filepath.Base(path), err)
			}
		}
	}
}

func (d *dev) apply(ctx context.Context, text []byte) error {
	documents, err := source.Objects(text)
	if err != nil {
		return err
	}
	cluster, err := d.client()
	if err != nil {
		return err
	}
	for _, document := range documents {
		object := &unstructured.Unstructured{}
		err := object.UnmarshalJSON(document.JSON)
		if namespaced, _ := cluster.IsObjectNamespaced(object); namespaced && object.GetNamespace() == "" {
			object.SetNamespace(d.namespace())
		}
		for _, field := range []string{"managedFields", "resourceVersion", "uid"} { // as kubectl get leaves them
			unstructured.RemoveNestedField(object.Object, "metadata", field)
		}
		if err == nil {
			err = cluster.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("stagehost-dev"), client.ForceOwnership)
		}
		if meta.IsNoMatchError(err) {
			err = fmt.Errorf("no plugin has installed kind %s of %s so far", object.GetKind(), object.GetAPIVersion())
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", document.Line(""), err)
		}
	}
	return nil
}
