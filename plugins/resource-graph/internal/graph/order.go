package graph

import (
	"fmt"
	"slices"
	"strings"
)

// order takes, again and again, the first node as written whose dependencies have all been taken.
func order(nodes []*Node) ([]*Node, error) {
	ordered, placed := make([]*Node, 0, len(nodes)), map[string]bool{}
	unplaced := func(node *Node) int {
		return slices.IndexFunc(node.Dependencies, func(id string) bool { return !placed[id] })
	}
	for len(ordered) < len(nodes) {
		if i := slices.IndexFunc(nodes, func(n *Node) bool { return !placed[n.ID] && unplaced(n) < 0 }); i >= 0 {
			ordered, placed[nodes[i].ID] = append(ordered, nodes[i]), true
			continue
		}
		var trail []string
		node := nodes[slices.IndexFunc(nodes, func(n *Node) bool { return !placed[n.ID] })]
		for !slices.Contains(trail, node.ID) {
			next := node.Dependencies[unplaced(node)]
			trail, node = append(trail, node.ID), nodes[slices.IndexFunc(nodes, func(n *Node) bool { return n.ID == next })]
		}
		return nil, fmt.Errorf("spec.resources: there is a cycle: %s -> %s", strings.Join(trail[slices.Index(trail, node.ID):], " -> "), node.ID)
	}
	setWaves(ordered)
	return ordered, nil
}

// setWaves puts each node in the first wave of deletion that comes after all its dependants.
func setWaves(ordered []*Node) {
	wavesBefore, most := map[string]int{}, 0
	for _, node := range slices.Backward(ordered) {
		most = max(most, wavesBefore[node.ID])
		for _, id := range node.Dependencies {
			wavesBefore[id] = max(wavesBefore[id], wavesBefore[node.ID]+1)
		}
	}
	for _, node := range ordered {
		node.Wave = most + 1 - wavesBefore[node.ID]
	}
}
