// Command website serves a Website's HTML from a ConfigMap, a Deployment and a Service.
package main

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
)

const apiVersion = "examples.stagehost.dev/v2"

// Website is the kind in crd.yaml. v1.go has its older version.
type Website struct {
	sdk.Metadata
	Spec struct {
		HTML   string `json:"html"`
		Server struct {
			Image    string `json:"image"`
			Replicas int    `json:"replicas"`
		} `json:"server"`
	} `json:"spec"`
	Status status `json:"status"`
}

type status struct {
	URL           string `json:"url,omitempty"`
	ReadyReplicas int    `json:"readyReplicas"`
}

type deployment struct {
	sdk.Metadata
	Status struct {
		ObservedGeneration int64 `json:"observedGeneration"`
		Replicas           int   `json:"replicas"`
		UpdatedReplicas    int   `json:"updatedReplicas"`
		ReadyReplicas      int   `json:"readyReplicas"`
	} `json:"status"`
}

type group = sdk.Group[*Website]

//go:embed crd.yaml
var crd string

var version = "1.0.0"

func init() {
	sdk.Register(sdk.Plugin{
		Name: "website", Version: version, CRDs: []string{crd},
		Permissions: abi.Permissions{Kube: []abi.KubeRule{
			{APIGroups: []string{""}, Resources: []string{"configmaps", "services"}, Verbs: []string{"apply"}},
			{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, Verbs: []string{"get", "apply", "patch"}},
		}},
	}, sdk.Provider[*Website]{
		APIVersion: apiVersion, Kind: "Website",
		Convert:         sdk.Spokes(sdk.Spoke(apiVersionV1, fromV1, toV1)),
		Validate:        sdk.Phases(sdk.Named("validate", validate).AsValidation()),
		PreflightChecks: sdk.Phases(sdk.Named("validate", validate)),
		ReconcileNormal: sdk.Phases(sdk.Named("render", render), sdk.Named("apply", apply), sdk.Named("publish", publish)),
		ReportStatus:    sdk.Phases(sdk.Named("report", report)),
		ReconcileDelete: sdk.Phases(sdk.Named("drain", drain)),
	})
}

func main() {}

func validate(_ context.Context, g *group) error {
	var problems []error
	if name := g.Object.Name; len(name) > 63 || strings.Contains(name, ".") || name[0] < 'a' {
		problems = append(problems, sdk.Invalid("metadata.name", "%q cannot name a Service: start with a letter, and use no dots and at most 63 characters", name))
	}
	if image := g.Object.Spec.Server.Image; image == "" || strings.ContainsAny(image, " \t\n") {
		problems = append(problems, sdk.Invalid("spec.server.image", "%q is not the name of an image", image))
	}
	return errors.Join(problems...)
}

// render leaves the objects in state key "website/objects", where extensions can change them.
func render(_ context.Context, g *group) error {
	type o = sdk.Object
	site := g.Object
	labels := o{"app.kubernetes.io/name": "website", "app.kubernetes.io/instance": site.Name}
	meta := o{"name": site.Name, "labels": labels, "annotations": o{"examples.stagehost.dev/rendered-by": version}}
	pod := o{
		"metadata": o{"labels": labels, "annotations": o{"html-sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(site.Spec.HTML)))}},
		"spec": o{
			"volumes": []o{{"name": "html", "configMap": o{"name": site.Name}}},
			"containers": []o{{
				"name": "web", "image": site.Spec.Server.Image, "ports": []o{{"name": "http", "containerPort": 80}},
				"volumeMounts": []o{{"name": "html", "mountPath": "/usr/share/nginx/html"}},
			}},
		},
	}
	return g.State.Set("objects", []o{
		{"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": o{"index.html": site.Spec.HTML}},
		{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": meta,
			"spec": o{"replicas": site.Spec.Server.Replicas, "selector": o{"matchLabels": labels}, "template": pod}},
		{"apiVersion": "v1", "kind": "Service", "metadata": meta,
			"spec": o{"selector": labels, "ports": []o{{"name": "http", "port": 80, "targetPort": "http"}}}},
	})
}

func apply(ctx context.Context, g *group) error {
	var objects []any
	if found, err := g.State.Get("objects", &objects); err != nil {
		return err
	} else if !found {
		return sdk.Stop("NothingRendered", "phase render is disabled, or its replacement set no objects")
	}
	return g.Kube.Apply(ctx, objects...)
}

func publish(_ context.Context, g *group) error {
	g.Object.Status.URL = fmt.Sprintf("http://%s.%s.svc", g.Object.Name, g.Object.Namespace)
	return nil
}

func report(ctx context.Context, g *group) error {
	var d deployment
	if err := g.Kube.Get(ctx, deploymentOf(g), &d); err != nil && !sdk.IsNotFound(err) {
		return err
	}
	g.Object.Status.ReadyReplicas = d.Status.ReadyReplicas
	if want := g.Object.Spec.Server.Replicas; d.Status.ObservedGeneration < d.Generation || min(d.Status.UpdatedReplicas, d.Status.ReadyReplicas) < want {
		return sdk.Wait("RollingOut", "%d of %d replicas are ready", d.Status.ReadyReplicas, want)
	}
	return nil
}

// drain lets the Pods finish their requests before the host deletes the Service.
func drain(ctx context.Context, g *group) error {
	children, err := g.Kube.Children(ctx)
	for _, child := range children {
		if child.Kind != "Deployment" {
			continue
		}
		var d deployment
		scaleDown := abi.PatchRequest{ObjectRef: deploymentOf(g), Patch: []byte(`{"spec":{"replicas":0}}`)}
		if err = g.Kube.Patch(ctx, scaleDown, &d); err == nil && d.Status.Replicas > 0 {
			return sdk.Wait("Draining", "%d replicas are still running", d.Status.Replicas)
		}
	}
	return err
}

func deploymentOf(g *group) abi.ObjectRef {
	return abi.ObjectRef{APIVersion: "apps/v1", Kind: "Deployment", Name: g.Object.Name}
}
