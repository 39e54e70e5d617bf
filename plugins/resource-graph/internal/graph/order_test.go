package graph

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestOrderFollowsDependenciesOrNamesACycle(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	cycles := 0
	const rounds = 1000
	for range rounds {
		var nodes []*Node
		byID := map[string]*Node{}
		for i := range 6 {
			nodes = append(nodes, &Node{ID: strconv.Itoa(i)})
			byID[nodes[i].ID] = nodes[i]
		}
		edges := random.IntN(6)
		for range edges {
			node := nodes[random.IntN(6)]
			node.Dependencies = append(node.Dependencies, strconv.Itoa(random.IntN(6)))
		}
		ordered, err := order(nodes)
		if err != nil {
			cycles++
			_, named, _ := strings.Cut(err.Error(), "cycle: ")
			ids := strings.Split(named, " -> ")
			for i, id := range ids[1:] {
				if !slices.Contains(byID[ids[i]].Dependencies, id) || ids[0] != ids[len(ids)-1] {
					t.Fatalf("%s is no cycle", named)
				}
			}
			continue
		}
		if len(ordered) != len(nodes) || edges == 0 && !slices.Equal(ordered, nodes) {
			t.Fatalf("%v became %v", nodes, ordered)
		}
		for i, node := range ordered {
			for _, id := range node.Dependencies {
				if !slices.Contains(ordered[:i], byID[id]) || byID[id].Wave >= node.Wave {
					t.Fatalf("%s comes before %s", node.ID, id)
				}
			}
		}
	}
	if cycles == 0 || cycles == rounds {
		t.Errorf("%d graphs of %d had a cycle", cycles, rounds)
	}
}

func TestOrderAndWavesAreKros(t *testing.T) {
	ordered, err := order([]*Node{{ID: "app", Dependencies: []string{"db"}}, {ID: "db"}, {ID: "alone"}})
	var got []string
	for _, node := range ordered {
		got = append(got, node.ID+strconv.Itoa(node.Wave))
	}
	if want := []string{"db1", "app2", "alone2"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}
