// Command secret-sync copies a Secret into the namespaces that opted in to its namespace.
package main

import (
	"context"
	_ "embed"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
)

// optInLabel on a Namespace names the namespace whose Secrets it accepts.
const optInLabel = "examples.stagehost.dev/secrets-from"

// SecretSync is the kind in crd.yaml.
type SecretSync struct {
	sdk.Metadata
	Spec struct {
		SecretName string `json:"secretName"`
	} `json:"spec"`
	Status struct {
		Namespaces []string `json:"namespaces,omitempty"`
	} `json:"status"`
}

type secret struct {
	sdk.Metadata
	Type string            `json:"type,omitempty"`
	Data map[string]string `json:"data,omitempty"`
}

//go:embed crd.yaml
var crd string

func init() {
	core := []string{""}
	sdk.Register(sdk.Plugin{
		Name: "secret-sync", Version: "1.0.0", CRDs: []string{crd},
		Permissions: abi.Permissions{Kube: []abi.KubeRule{
			// It writes anywhere, but reads only where the SecretSync is.
			{APIGroups: core, Resources: []string{"secrets"}, Verbs: []string{"get"}},
			{APIGroups: core, Resources: []string{"secrets"}, Verbs: []string{"apply"}, Scope: abi.ScopeCluster},
			{APIGroups: core, Resources: []string{"namespaces"}, Verbs: []string{"list"}, Scope: abi.ScopeCluster},
		}},
	}, sdk.Provider[*SecretSync]{
		APIVersion: "examples.stagehost.dev/v1", Kind: "SecretSync",
		ReconcileNormal: sdk.Phases(sdk.Named("copy", copySecret)),
	})
}

func main() {}

// copySecret declares no watch and deletes nothing. Its reads wake it, and what it stops applying is pruned.
func copySecret(ctx context.Context, g *sdk.Group[*SecretSync]) error {
	sync := g.Object
	var source secret
	err := g.Kube.Get(ctx, abi.ObjectRef{APIVersion: "v1", Kind: "Secret", Name: sync.Spec.SecretName}, &source)
	if sdk.IsNotFound(err) {
		// Waiting prunes nothing, so the copies outlive a Secret that is being replaced.
		return sdk.Wait("SecretMissing", "Secret %s does not exist", sync.Spec.SecretName)
	} else if err != nil {
		return err
	}

	var namespaces []sdk.Metadata
	optedIn := abi.ListRequest{APIVersion: "v1", Kind: "Namespace", LabelSelector: abi.Selector(optInLabel + "=" + sync.Namespace)}
	if err := g.Kube.List(ctx, optedIn, &namespaces); err != nil {
		return err
	}
	var copies []any
	var names []string
	for _, namespace := range namespaces {
		if namespace.Name == sync.Namespace || !namespace.DeletionTimestamp.IsZero() {
			continue
		}
		replica := source
		replica.ObjectMeta = sdk.ObjectMeta{Namespace: namespace.Name, Name: source.Name}
		copies, names = append(copies, replica), append(names, namespace.Name)
	}
	if err := g.Kube.Apply(ctx, copies...); err != nil {
		return err
	}
	sync.Status.Namespaces = names
	return nil
}
