package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"
)

// otherNames are those of a registry's metrics that are not a plugin's. Gathering them is slow, so it is done rarely.
type otherNames struct {
	registry prometheus.Gatherer

	mu       sync.Mutex
	names    sets.Set[string]
	gathered time.Time
}

func (o *otherNames) has(name string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.gathered) > time.Minute {
		o.gather()
	}
	return o.names.Has(name)
}

func (o *otherNames) gather() {
	families, _ := o.registry.Gather() // what it could gather is enough
	o.names = sets.New[string]()
	o.gathered = time.Now()
	for _, family := range families {
		if name := family.GetName(); family.GetHelp() != pluginHelp {
			o.names.Insert(name, name+"_count", name+"_sum", name+"_bucket") // it may be a histogram
		}
	}
}
