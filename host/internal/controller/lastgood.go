package controller

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// unprovenPlugins returns those of the pass that run another version than their last good one.
func (p *pass) unprovenPlugins() (plugins []string) {
	if p.assembly == nil || p.calls.DryRun {
		return nil
	}
	for pluginName, version := range p.assembly.versions {
		if p.catalog.Serving(pluginName).IsUnproven(version) {
			plugins = append(plugins, pluginName)
		}
	}
	return plugins
}

// IsUnproven is part of [childset.Plugins].
func (p *pass) IsUnproven() bool { return len(p.unprovenPlugins()) > 0 }

// lastGoodAssembly is the pass's, with the last good versions of some plugins. It is nil if one of those is not at hand,
// or does not provide the type.
func (p *pass) lastGoodAssembly(plugins ...string) *assembly {
	if slices.ContainsFunc(plugins, func(pluginName string) bool { return p.plan.serving[pluginName].Previous == nil }) {
		return nil
	}
	return p.plan.assemble(func(pluginName string, s *plugin.Serving) *plugin.Version {
		if slices.Contains(plugins, pluginName) {
			return s.Previous
		}
		return p.assembly.versions[pluginName]
	})
}

// dryRun makes the pass again with another assembly, and with every write held back. It returns nil if the object cannot
// be read in that assembly's version.
func (p *pass) dryRun(ctx context.Context, other *assembly) (dry *pass, writes []session.Write) {
	reader := p.client.NewTracker(func() {})
	defer reader.Close()
	dry = &pass{runner: p.runner, session: session.Begin(reader, kube.Host).DryRun(), plan: p.plan, key: p.key, assembly: other, memory: &memory{}, leaving: p.leaving}
	defer dry.session.End()
	object := p.began
	if other.resource != p.assembly.resource {
		object, _ = dry.session.GetLive(ctx, dry.ref())
	}
	if object == nil {
		return nil, nil
	}
	dry.open(object)
	dry.calls.DryRun = true
	runPipeline(ctx, dry, dryWorld{dry})
	return dry, dry.session.Writes()
}

// dryWorld runs phases and prunes, and takes none of the host's other steps.
type dryWorld struct{ *pass }

func (dryWorld) Admit(context.Context) *pipeline.Verdict  { return nil }
func (dryWorld) Finish(context.Context) *pipeline.Verdict { return nil }

type lastGoodDeletions struct {
	once    sync.Once
	objects sets.Set[objectInCluster]
}

type objectInCluster struct {
	cluster string
	kube.ObjectID
}

// LastGoodDeletes is part of [childset.Plugins].
func (p *pass) LastGoodDeletes(ctx context.Context, cluster string, object kube.ObjectID) bool {
	deletions := &p.lastGoodDeletions
	deletions.once.Do(func() {
		lastGood := p.lastGoodAssembly(p.unprovenPlugins()...)
		if lastGood == nil {
			return
		}
		deletions.objects = sets.New[objectInCluster]()
		_, writes := p.dryRun(ctx, lastGood)
		for _, write := range writes {
			if write.Verb == session.Deleted || write.Verb == session.Recreated {
				deletions.objects.Insert(objectInCluster{write.Cluster, write.Ref.ID()})
			}
		}
	})
	return deletions.objects.Has(objectInCluster{cluster, object})
}
