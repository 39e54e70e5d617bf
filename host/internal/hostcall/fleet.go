package hostcall

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

// Fleet is the other clusters.
type Fleet interface {
	// Reach fails at once for a cluster that is not connected.
	Reach(cluster string) (*childset.Set, error)
	Clusters(picks func(name string) bool) ([]abi.Cluster, error)
}

// site is the cluster that a call is about.
type site struct {
	// cluster is empty for the reconciled object's own.
	cluster string
	// session acts as the plugin.
	session  *session.Session
	children *childset.Set
}

// tenant is what {namespace} stands for in a grant. In a workload cluster anybody may make a namespace of any name,
// so there it is the namespace of the cluster itself.
func (p *Phase) tenant() string {
	if p.pass.Cluster == "" {
		return p.home()
	}
	if namespace, _, has := strings.Cut(p.pass.Cluster, "/"); has {
		return namespace
	}
	return ""
}

func (p *Phase) siteOf(cluster string) (s site, err error) {
	if cluster == "" || cluster == p.pass.Cluster {
		return site{"", p.pass.Children.Session().As(p.plugin.Identity), p.pass.Children}, nil
	}
	if err := p.plugin.Grants.Cluster(cluster, p.tenant()); err != nil {
		return s, err
	}
	p.reaching = cluster
	remote, err := p.pass.Fleet.Reach(cluster)
	if err != nil {
		return s, err
	}
	return site{cluster, remote.Session().As(p.plugin.Identity), remote}, nil
}

// spare keeps the children in another cluster from being pruned.
func (p *Phase) spare(cluster string) {
	if p.pass.Spared == nil {
		p.pass.Spared = map[string]bool{}
	}
	p.pass.Spared[cluster] = true
}

func (p *Phase) clusters(_ context.Context, request abi.ClustersRequest) (json.RawMessage, error) {
	selector, err := labels.Parse(string(request.LabelSelector))
	if err != nil {
		return nil, badRequest("labelSelector: %v", err)
	}
	if err := p.plugin.Grants.AnyCluster(); err != nil {
		return nil, err
	}
	grants, tenant := p.plugin.Grants, p.tenant()
	all, err := p.pass.Fleet.Clusters(func(name string) bool { return grants.Reaches(name, tenant) })
	if err != nil {
		p.pass.Blind = true
		return nil, err
	}
	return json.Marshal(abi.ClustersResult{Items: slices.DeleteFunc(append([]abi.Cluster{}, all...), func(c abi.Cluster) bool { return !selector.Matches(labels.Set(c.Labels)) })})
}
