// Command aro is an Azure Red Hat OpenShift provider for Cluster API.
package main

import (
	_ "embed"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/aro/api/controlplane"
	"github.com/stagehost/stagehost/plugins/aro/api/infrastructure"
	"github.com/stagehost/stagehost/sdk"
)

//go:embed crd.yaml
var crds string

var permissions = abi.Permissions{
	Kube: []abi.KubeRule{
		{APIGroups: []string{capiGroup}, Resources: []string{"clusters"}, Verbs: []string{"get"}},
		{APIGroups: []string{capiGroup}, Resources: []string{"machinepools"}, Verbs: []string{"get", "patch"}},
		{APIGroups: []string{"controlplane." + capiGroup}, Resources: []string{"arocontrolplanes"}, Verbs: []string{"get"}},
		{APIGroups: []string{"infrastructure." + capiGroup}, Resources: []string{"azureclusteridentities"}, Verbs: []string{"get"}, Scope: abi.ScopeCluster},
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get", "apply"}},
		{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}, Scope: abi.ScopeCluster, Clusters: []string{"{namespace}/*"}},
		// For an identity in another namespace, and one whose allowedNamespaces has a selector.
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}, Scope: abi.ScopeCluster, Optional: true},
		{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"list"}, Scope: abi.ScopeCluster, Optional: true},
		// For resourceGroupRef and subnetRef.
		{APIGroups: []string{"resources.azure.com"}, Resources: []string{"resourcegroups"}, Verbs: []string{"get"}, Optional: true},
		{APIGroups: []string{"network.azure.com"}, Resources: []string{"virtualnetworkssubnets"}, Verbs: []string{"get"}, Optional: true},
	},
	// The config names the two origins, which differ between Azure's clouds.
	HTTP: []abi.HTTPRule{{Origin: abi.AnyOrigin, Optional: true}},
}

func init() {
	sdk.Register(sdk.Plugin{Name: "aro", Version: "0.1.0", CRDs: []string{crds}, Permissions: permissions},
		sdk.Provider[*aroCluster]{
			APIVersion: infrastructure.APIVersion, Kind: "AROCluster",
			PreflightChecks: sdk.Phases(sdk.Named("owner", checkOwner[*aroCluster])),
			ReconcileNormal: sdk.Phases(sdk.Named("endpoint", copyEndpoint)),
		},
		sdk.Provider[*controlPlane]{
			APIVersion: controlplane.APIVersion, Kind: controlplane.Kind, Finalizer: "arocontrolplanes/finalizer",
			Validate:        sdk.Phases(sdk.Named("check", admitCluster).AsValidation().Optional()),
			PreflightChecks: sdk.Phases(sdk.Named("owner", checkOwner[*controlPlane]), sdk.Named("validate", validateCluster), sdk.Named("identity", checkIdentity)),
			ReconcileNormal: sdk.Phases(
				sdk.Named("render", renderCluster), sdk.Named("provision", provisionCluster),
				sdk.Named("kubeconfig", publishKubeconfig), sdk.Named("update", updateCluster),
			),
			ReportStatus:    sdk.Phases(sdk.Named("available", reportAvailable)),
			ReconcileDelete: sdk.Phases(sdk.Named("pause", checkPause[*controlPlane]), sdk.Named("deprovision", deleteCluster)),
		},
		sdk.Provider[*pool]{
			APIVersion: infrastructure.APIVersion, Kind: "AROMachinePool", Finalizer: "aromachinepool/finalizer",
			Validate:        sdk.Phases(sdk.Named("check", admitPool).AsValidation().Optional()),
			PreflightChecks: sdk.Phases(sdk.Named("owner", checkOwner[*pool]), sdk.Named("validate", validatePool)),
			ReconcileNormal: sdk.Phases(sdk.Named("render", renderPool), sdk.Named("provision", provisionPool), sdk.Named("update", updatePool)),
			ReportStatus:    sdk.Phases(sdk.Named("nodes", reportNodes)),
			ReconcileDelete: sdk.Phases(sdk.Named("pause", checkPause[*pool]), sdk.Named("deprovision", deletePool)),
		},
	)
}

func main() {}
