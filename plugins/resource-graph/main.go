// Command resource-graph serves kro's ResourceGraphDefinitions, and the kinds that they define.
package main

import (
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/graph"
	"github.com/stagehost/stagehost/sdk"
)

//go:embed crd.yaml
var definitionCRD string

const (
	pluginName       = "resource-graph"
	instanceProvider = "instance"
	finalizer        = "kro.run/finalizer"

	// kroVersion is the release of kro whose behaviour the plugin has.
	kroVersion = "v0.9.4"

	labelOwned      = "kro.run/owned"
	labelVersion    = "kro.run/kro-version"
	labelDefinition = "kro.run/resource-graph-definition-name"
)

var permissions = abi.Permissions{Kube: []abi.KubeRule{
	{APIGroups: []string{"apiextensions.k8s.io"}, Resources: []string{"customresourcedefinitions"}, Verbs: []string{"get", "apply", "adopt"}, Scope: abi.ScopeCluster},
	{APIGroups: []string{"stagehost.dev"}, Resources: []string{"providertypes"}, Verbs: []string{"apply"}, Scope: abi.ScopeCluster},
	// Without these there are no GraphRevisions.
	{APIGroups: []string{"apiextensions.k8s.io"}, Resources: []string{"customresourcedefinitions"}, Verbs: []string{"create"}, Scope: abi.ScopeCluster, Optional: true},
	{APIGroups: []string{"internal.kro.run"}, Resources: []string{"graphrevisions", "graphrevisions/status"}, Verbs: []string{"list", "create", "patch", "delete"}, Scope: abi.ScopeCluster, Optional: true},
	// What graphs may read and make is for the administrator to say.
	{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "apply", "adopt", "delete"}, Scope: abi.ScopeCluster, Optional: true},
}}

func init() {
	// encoding/json studies each type once. Done here, that is in the memory that every pass starts from.
	_, _ = json.Marshal(append(graph.JSONTypes(), config{}, bindingConfig{}, revision{}, unready{}, sdk.ObjectMeta{},
		abi.CELChecked{}, abi.DiscoverResult{}, abi.Bytes{}, abi.Condition{}, []sdk.Metadata{}, map[string]json.RawMessage{}))

	sdk.Register(sdk.Plugin{Name: pluginName, Version: "0.2.0", CRDs: []string{definitionCRD}, Permissions: permissions},
		sdk.Provider[*definition]{
			APIVersion: "kro.run/v1alpha1", Kind: "ResourceGraphDefinition", Finalizer: finalizer,
			// A pass checks all of it again, so nothing is lost while the host is down.
			Validate: sdk.Phases(sdk.Named("check", admit).Optional().IgnoringFailure()),
			ReconcileNormal: sdk.Phases(
				sdk.Named("compile", compile).Memoized("spec"),
				sdk.Named("accept", accept),
				sdk.Named("install", install),
				sdk.Named("bind", bind),
				sdk.Named("revise", revise),
			),
			ReportStatus:    sdk.Phases(sdk.Named("report", reportDefinition)),
			ReconcileDelete: sdk.Phases(sdk.Named("retire", retire)),
		},
		sdk.Provider[*instance]{
			Name: instanceProvider, Finalizer: finalizer,
			ConvertWith:     convert,
			PreflightChecks: sdk.Phases(sdk.Named("mark", markAhead)),
			ReconcileNormal: sdk.Phases(sdk.Named("resolve", resolve)),
			ReportStatus:    sdk.Phases(sdk.Named("report", reportInstance)),
			ReconcileDelete: sdk.Phases(sdk.Named("unwind", unwind)),
		},
	)
}

func main() {}

// labelValue shortens a name that is too long for a label.
func labelValue(name string) string {
	if len(name) <= 63 {
		return name
	}
	return fmt.Sprintf("%s-%.5x", name[:52], sha256.Sum256([]byte(name)))
}
