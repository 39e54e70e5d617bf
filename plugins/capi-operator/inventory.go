package main

import (
	"context"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/capi-operator/internal/manifest"
	"github.com/stagehost/stagehost/sdk"
)

const (
	inventoryGroup   = "clusterctl.cluster.x-k8s.io"
	inventoryVersion = "v1alpha3"
	labelInventory   = inventoryGroup + "/core"
)

// inventory enters an installed provider as clusterctl init would, since clusterctl move goes by that.
func (k kind) inventory(ctx context.Context, g *group) error {
	var c config
	if err := g.Config(&c); err != nil || !c.ClusterctlInventory {
		return err
	}
	if k == core { // one that clusterctl has made stays as it is
		if err := g.Kube.ApplyWith(ctx, abi.ApplyOptions{Adopt: true, CreateOnly: true}, inventoryCRD()); err != nil {
			return err
		}
	}
	p := g.Object
	labels := map[string]string{manifest.LabelClusterctl: "", manifest.LabelProvider: k.label(p), labelInventory: "inventory"}
	err := g.Kube.ApplyWith(ctx, abi.ApplyOptions{Adopt: true}, sdk.Object{
		"apiVersion": inventoryGroup + "/" + inventoryVersion, "kind": "Provider",
		"metadata":     sdk.ObjectMeta{Name: k.label(p), Labels: labels},
		"providerName": p.Name, "type": k.Name, "version": p.Status.InstalledVersion,
	})
	if sdk.ReasonOf(err) == abi.ReasonNoKindMatch {
		return sdk.Wait("WaitingForInventory", "the core provider has yet to install the CRD of clusterctl's inventory")
	}
	return err
}

func inventoryCRD() sdk.Object {
	text := sdk.Object{"type": "string"}
	column := func(name, path string) sdk.Object {
		return sdk.Object{"name": name, "type": "string", "jsonPath": path}
	}
	return sdk.Object{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
		"metadata": sdk.ObjectMeta{Name: "providers." + inventoryGroup, Labels: map[string]string{labelInventory: "inventory"}},
		"spec": sdk.Object{
			"group": inventoryGroup, "scope": "Namespaced",
			"names": sdk.Object{"kind": "Provider", "plural": "providers", "categories": []string{"cluster-api"}},
			"versions": []sdk.Object{{
				"name": inventoryVersion, "served": true, "storage": true,
				"additionalPrinterColumns": []sdk.Object{column("Type", ".type"), column("Provider", ".providerName"), column("Version", ".version")},
				"schema": sdk.Object{"openAPIV3Schema": sdk.Object{
					"type": "object", "properties": sdk.Object{"providerName": text, "type": text, "version": text, "watchedNamespace": text},
				}},
			}},
		},
	}
}
