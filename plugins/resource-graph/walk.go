package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/applyset"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/graph"
	"github.com/stagehost/stagehost/sdk"
)

// progress is how far a node has come in this pass.
type progress int

const (
	unresolved progress = iota
	excluded
	exists
	ready
)

// walk takes an instance through its graph, as far as it can go now.
type walk struct {
	evaluator
	ctx    context.Context
	g      *instanceGroup
	config config
	// labels are those that the instance is to have.
	labels map[string]string
	// isUnmarked keeps kro's version and ApplySet off the instance, since a Pod template may copy its metadata.
	isUnmarked bool

	progress map[string]progress
	// claimed has the node that renders each object, and applied the UIDs of those that are stored.
	claimed map[abi.ObjectRef]string
	applied map[string]bool
	members applyset.Inventory
	// unready is about nodes that exist, and obstacles about the rest.
	unready    []string
	obstacles  []error
	isDeleting bool
}

// unready is why an instance waits.
type unready struct{ Reason, Message string }

func newWalk(ctx context.Context, g *instanceGroup) (*walk, error) {
	c, bound, err := configOf(g)
	if err != nil {
		return nil, err
	}
	stored, err := graphOf(bound)
	if err != nil {
		return nil, err
	}
	w := &walk{
		evaluator: evaluator{cel: g.CEL, graph: stored, asVersion01: isBoundAsVersion01(stored, bound)},
		ctx:       ctx, g: g, config: c, labels: labelsOf(g.Object, stored),
		progress: map[string]progress{graph.Instance: ready}, claimed: map[abi.ObjectRef]string{}, applied: map[string]bool{},
	}
	w.isUnmarked = w.asVersion01 && g.Object.Annotations[applyset.AnnotationTooling] == ""
	whole, err := g.Object.forExpressions(w.instanceLabels())
	w.values = map[string]json.RawMessage{graph.Instance: whole}
	return w, err
}

// run goes on past a node that fails, since the next may not depend on it.
func (w *walk) run() {
	for _, node := range w.graph.Nodes {
		var err error
		if w.progress[node.ID], err = w.visit(node); err != nil {
			w.noteObstacle(node, err)
		}
	}
}

func (w *walk) noteObstacle(node *graph.Node, err error) {
	w.obstacles = append(w.obstacles, fmt.Errorf("resource %s: %w", node.ID, err))
}

func (w *walk) firstUnready(names []string) string {
	if i := slices.IndexFunc(names, func(name string) bool { return w.progress[name] != ready }); i >= 0 {
		return names[i]
	}
	return ""
}

func (w *walk) visit(node *graph.Node) (progress, error) {
	if slices.ContainsFunc(node.Dependencies, func(id string) bool { return w.progress[id] == excluded }) {
		return excluded, nil
	}
	for _, clause := range node.IncludeWhen {
		if w.firstUnready(w.graph.Uses[clause]) != "" {
			break
		}
		holds, err := w.holds(clause, nil)
		switch {
		case isWait(err) && slices.Equal(w.graph.Uses[clause], []string{graph.Instance}): // no resource will bring it
			return unresolved, sdk.Stop(reasonUnresolved, "includeWhen: %s", err.Error())
		case err != nil:
			return unresolved, fmt.Errorf("includeWhen: %w", err)
		case !holds:
			return excluded, nil
		}
	}
	if id := w.firstUnready(node.Dependencies); id != "" {
		return unresolved, sdk.Wait(reasonNotReady, "it waits for %s", id)
	}

	var objects []json.RawMessage
	var err error
	if node.External {
		objects, err = w.read(node)
	} else {
		objects, err = w.apply(node)
	}
	if err != nil {
		return unresolved, err
	}
	if node.Collection {
		w.values[node.ID] = joinList(objects)
	} else {
		w.values[node.ID] = objects[0]
	}
	return w.readiness(node, objects)
}

func (w *walk) readiness(node *graph.Node, objects []json.RawMessage) (progress, error) {
	itemSchema := json.RawMessage(gjson.GetBytes(w.graph.Schemas[node.ID], "items").Raw)
	for _, object := range objects {
		name := gjson.GetBytes(object, "metadata.name").Str
		if !node.External && gjson.GetBytes(object, "metadata.deletionTimestamp").Exists() {
			w.unready = append(w.unready, fmt.Sprintf("resource %s: %s is being deleted", node.ID, name))
			w.isDeleting = true
			return exists, nil
		}
		for _, clause := range node.ReadyWhen {
			holds, err := w.holds(clause, []abi.CELVariable{{Name: graph.Each, Value: object, Schema: itemSchema}})
			if err != nil && !isWait(err) {
				return exists, fmt.Errorf("readyWhen: %w", err)
			}
			if !holds {
				w.unready = append(w.unready, fmt.Sprintf("resource %s: %s is not ready until ${%s}", node.ID, name, clause))
				return exists, nil
			}
		}
	}
	return ready, nil
}

func isWait(err error) bool {
	outcome, _ := sdk.OutcomeOf(err)
	return outcome == abi.OutcomeWait
}

// outcome is a retry if any node may work later, and names the failures, or else what is waited for.
func (w *walk) outcome() error {
	waiting := reasonNotReady
	if w.isDeleting {
		waiting = reasonDeleting
	}
	var retry error
	var failures, waits []string
	for _, err := range w.obstacles {
		if isWait(err) {
			waits = append(waits, err.Error())
			continue
		}
		if outcome, _ := sdk.OutcomeOf(err); outcome == abi.OutcomeRetry {
			retry = cmp.Or(retry, err)
		}
		failures = append(failures, err.Error())
	}
	switch {
	case retry != nil:
		return sdk.Retry(sdk.ReasonOf(retry), "%s", summary(failures))
	case len(failures) > 0:
		return sdk.Stop(reasonUnresolved, "%s", summary(failures))
	case len(waits) > 0:
		return sdk.Wait(waiting, "%s", summary(append(w.unready, waits...)))
	case len(w.unready) > 0:
		return w.g.State.Set(keyUnready, unready{waiting, summary(w.unready)})
	}
	return nil
}

func joinList(items []json.RawMessage) json.RawMessage {
	list := json.RawMessage{'['}
	for i, item := range items {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, item...)
	}
	return append(list, ']')
}
