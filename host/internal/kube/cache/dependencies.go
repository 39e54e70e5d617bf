package cache

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// Dependency is something whose change wakes a tracker.
type Dependency struct {
	Resource kube.Resource
	// Key has no name for a list.
	Key     types.NamespacedName
	Missing bool
	// Cluster is empty for the tracker's own.
	Cluster string
}

// Dependencies returns the objects and lists that the tracker's last round read.
func (t *Tracker) Dependencies(ctx context.Context) (all []Dependency) {
	var watches []*watch
	t.reading.Lock()
	for key, u := range t.watches {
		for read := range u.topics {
			if read.index == "" {
				all = append(all, Dependency{Resource: key.Resource, Key: read.key})
				watches = append(watches, u.watch)
			}
		}
	}
	t.reading.Unlock()
	for i, d := range all {
		if d.Key.Name != "" {
			found, err := watches[i].read(ctx, nil, Interest{Key: d.Key})
			all[i].Missing = len(found) == 0 && err == nil
		}
	}
	for _, remote := range t.remotes() {
		for _, d := range remote.Dependencies(ctx) {
			d.Cluster = remote.cache.options.Cluster
			all = append(all, d)
		}
	}
	slices.SortFunc(all, func(a, b Dependency) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(all)
}

func (d Dependency) String() string {
	switch {
	case d.Missing:
		return kube.InCluster(kube.Describe(d.Resource.Kind, d.Key), d.Cluster) + ", which does not exist"
	case d.Key.Name != "":
		return kube.InCluster(kube.Describe(d.Resource.Kind, d.Key), d.Cluster)
	}
	return kube.InCluster(strings.TrimSuffix("every "+d.Resource.Kind+" in "+d.Key.Namespace, " in "), d.Cluster)
}

// Resources returns the kinds that the tracker's last round read.
func (t *Tracker) Resources() (resources []kube.Resource) {
	t.reading.Lock()
	defer t.reading.Unlock()
	for key := range t.watches {
		if !slices.Contains(resources, key.Resource) {
			resources = append(resources, key.Resource)
		}
	}
	return resources
}
