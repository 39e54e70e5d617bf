package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/applyset"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/graph"
	"github.com/stagehost/stagehost/sdk"
)

// The host knows only the resources that it has applied. A stray is one that kro made, and that has not been applied since.

// isKros is true until a pass has applied the whole graph.
func (i *instance) isKros() bool {
	keeper := applyset.Read(i.Annotations).Tooling
	return keeper != "" && !strings.HasSuffix(keeper, ourTooling)
}

// checkNotAnothers keeps an instance from taking what kro or kubectl has given to another, which the host cannot know.
func (w *walk) checkNotAnothers(ref abi.ObjectRef) error {
	var stored sdk.Metadata
	if w.g.Kube.Get(w.ctx, ref, &stored) != nil { // the apply has any error too
		return nil
	}
	if set := stored.Labels[applyset.LabelPartOf]; set != "" && set != w.labels[applyset.LabelID] && stored.Labels["stagehost.dev/parent"] == "" {
		const format = "%s %s belongs to a different ApplySet, that of %s %s"
		return sdk.Stop(reasonUnresolved, format, ref.Kind, ref.Name, stored.Labels["kro.run/instance-kind"], stored.Labels["kro.run/instance-name"])
	}
	return nil
}

// straysOf looks where kro would. It finds none in a kind that the plugin may not list.
func straysOf(ctx context.Context, g *instanceGroup) (strays []sdk.Metadata, _ error) {
	i := g.Object
	if !i.isKros() {
		return nil, nil
	}
	_, bound, _ := configOf(g)
	stored, _ := graphOf(bound) // it only tells versions
	inventory := applyset.Read(i.Annotations)
	selector := fmt.Sprintf("%s=%s,%s=%s,!stagehost.dev/parent", applyset.LabelPartOf, i.applySetID(), labelInstanceID, i.UID)
	for _, groupKind := range inventory.GroupKinds {
		for _, namespace := range append([]string{i.Namespace}, inventory.Namespaces...) {
			request := abi.ListRequest{Namespace: namespace, AllNamespaces: namespace == "", LabelSelector: abi.Selector(selector)}
			request.APIVersion, request.Kind = versionOf(groupKind, stored)
			var found []sdk.Metadata
			err := g.Kube.List(ctx, request, &found)
			if reason := sdk.ReasonOf(err); reason == abi.ReasonForbidden || reason == abi.ReasonNoKindMatch {
				g.Warning("NotTakenOver", "any %s that kro made, and that is no longer applied, is left: %v", groupKind, err)
			} else if err != nil {
				return nil, err
			}
			strays = append(strays, slices.DeleteFunc(found, func(o sdk.Metadata) bool {
				return slices.ContainsFunc(strays, func(known sdk.Metadata) bool { return known.UID == o.UID })
			})...)
		}
	}
	return strays, nil
}

// versionOf guesses v1 for a kind that has left the graph, which may be nil.
func versionOf(groupKind string, g *graph.Graph) (apiVersion, kind string) {
	kind, group, _ := strings.Cut(groupKind, ".")
	if g != nil {
		if i := slices.IndexFunc(g.Nodes, func(node *graph.Node) bool { return groupKindOf(node.Template) == groupKind }); i >= 0 {
			return gjson.GetBytes(g.Nodes[i].Template, "apiVersion").Str, kind
		}
	}
	return strings.TrimPrefix(group+"/v1", "/"), kind
}

// pruneStrays follows a walk that has applied everything, as kro's own pruning would.
func (w *walk) pruneStrays() error {
	strays, err := straysOf(w.ctx, w.g)
	for _, stray := range strays {
		if w.applied[stray.UID] || !stray.DeletionTimestamp.IsZero() {
			continue
		}
		if _, err := w.g.Kube.Delete(w.ctx, abi.DeleteRequest{ObjectRef: refTo(stray), UID: stray.UID}); err != nil {
			return err
		}
	}
	return err
}
