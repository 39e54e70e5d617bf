package main

import (
	"context"
	"slices"
	"strconv"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
)

// unwind deletes the resources wave by wave. It evaluates nothing, so no missing reference can wedge it.
func unwind(ctx context.Context, g *instanceGroup) error {
	children, err := g.Kube.Children(ctx)
	if err != nil {
		return err
	}
	strays, err := straysOf(ctx, g)
	if err != nil {
		return err
	}
	children = append(children, strays...)
	order := func(child sdk.Metadata) int {
		n, _ := strconv.Atoi(child.Annotations[annotationOrder]) // one with no number goes last
		return n
	}
	slices.SortStableFunc(children, func(a, b sdk.Metadata) int { return order(b) - order(a) })
	var held *sdk.Metadata
	for i, child := range children {
		if held != nil && order(child) < order(*held) {
			break
		}
		gone := false
		if child.DeletionTimestamp.IsZero() {
			gone, err = g.Kube.Delete(ctx, abi.DeleteRequest{ObjectRef: refTo(child), UID: child.UID})
			if sdk.ReasonOf(err) == abi.ReasonForbidden {
				continue // the host deletes it, after the rest
			} else if err != nil {
				return err
			}
		}
		if !gone {
			held = &children[i]
		}
	}
	if held != nil {
		return sdk.Wait(reasonDeleting, "%s %s is being deleted", held.Kind, held.Name)
	}
	return nil
}

func refTo(object sdk.Metadata) abi.ObjectRef {
	return abi.ObjectRef{APIVersion: object.APIVersion, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
}
