package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// loadPoll is how often a request that waits for a plugin to load looks again.
const loadPoll = 20 * time.Millisecond

// route is what a request's path says.
type route struct {
	stage            abi.Stage
	plugin, provider string
}

// question is all that the choice of a plan depends on, besides the plugins and the ProviderTypes.
type question struct {
	route
	kind schema.GroupKind
	// from and to are the versions of a conversion.
	from, to string
}

// choice is how a question is answered. With neither a plan nor an error, no plugin has anything to say.
type choice struct {
	typeName string
	plan     *plan.Plan
	err      error
	// isLoading is set if waiting may give a better one.
	isLoading bool
	// record is the ProviderType that it was made from, or nil.
	record *v1alpha1.ProviderType
}

// plans remembers choices for as long as the plugins stay as they are.
type plans struct {
	mu        sync.Mutex
	answering *catalog.Answering
	choices   map[question]choice
}

// choose waits for plugins that are loading.
func (s *Server) choose(ctx context.Context, q question) choice {
	select {
	case <-s.options.Connected:
	case <-ctx.Done():
		return choice{err: errors.New("the host has not read its Plugins yet")}
	}
	for {
		c := s.chooseNow(q)
		if !c.isLoading {
			return c
		}
		select {
		case <-time.After(loadPoll):
		case <-ctx.Done():
			return choice{err: fmt.Errorf("plugin %s, or one that extends it, is still loading", q.plugin)}
		}
	}
}

func (s *Server) chooseNow(q question) choice {
	answering := s.options.Catalog.Answering()
	s.plans.mu.Lock()
	defer s.plans.mu.Unlock()
	if s.plans.answering != answering {
		s.plans.answering, s.plans.choices = answering, map[question]choice{}
	}
	c, known := s.plans.choices[q]
	if known && s.options.Records.Get(c.typeName) == c.record {
		return c
	}
	c = choose(q, answering, s.options.Records.All())
	if c.plan != nil && c.record != nil { // so that requests for what does not exist take no memory
		s.plans.choices[q] = c
	}
	return c
}

func choose(q question, answering *catalog.Answering, records []*v1alpha1.ProviderType) choice {
	serving := answering.Serving[q.plugin]
	switch {
	case serving == nil && q.stage != abi.StageConvert: // its webhook is on its way out
		return choice{isLoading: answering.IsScanning}
	case serving == nil || serving.State != plugin.Running:
		isLoading := answering.IsScanning || serving != nil && serving.State == plugin.Loading
		return choice{err: errors.New(plan.WhyUnavailable(q.plugin, serving)), isLoading: isLoading}
	}
	c := choice{plan: plan.New(plugin.TypeKey{GroupKind: q.kind, Provider: q.provider}, nil, q.plugin, serving)}
	if q.stage == abi.StageConvert {
		c.plan = plan.Converting(q.kind, serving, q.from, q.to)
		if offered := answering.Offered[q.plugin]; c.plan == nil && offered != nil {
			c.plan = plan.Converting(q.kind, &plugin.Serving{State: plugin.Running, Current: offered}, q.from, q.to)
		}
		if c.plan == nil {
			c.plan = boundConverter(q, serving, records)
		}
		if c.plan == nil {
			return choice{err: fmt.Errorf("plugin %s does not convert kind %s from %s to %s", q.plugin, q.kind, q.from, q.to)}
		}
	}

	var members []v1alpha1.Member
	c.record = recordOf(c.plan, records)
	if c.record != nil {
		c.typeName = c.record.Name
		c.plan.Binding = c.record.Spec.Binding
		c.plan.Disabled = c.record.Spec.DisabledPhases
		members = c.record.Status.Members
	}
	entry, version := c.plan.Serving[q.plugin].Entry(c.plan.Key, c.plan.Binding != nil)
	if entry == nil && q.stage != abi.StageConvert {
		return choice{}
	}
	if c.record == nil {
		resource, _ := cmp.Or(version, serving.Current).ResourceOf(q.kind)
		c.typeName = strings.TrimPrefix(c.plan.Key.Provider+"."+resource.String(), ".")
	}
	servingOf := func(name string) *plugin.Serving { return answering.Serving[name] }
	c.plan.AddExtensions(with(answering.Serving, q.plugin, c.plan.Serving[q.plugin]), members, servingOf)
	c.isLoading = slices.ContainsFunc(members, func(m v1alpha1.Member) bool {
		return m.Stage == string(q.stage) && servingOf(m.Plugin) != nil && servingOf(m.Plugin).State == plugin.Loading
	})
	return c
}

// boundConverter returns the plan of the binding by which a plugin converts a kind, or nil.
func boundConverter(q question, serving *plugin.Serving, records []*v1alpha1.ProviderType) *plan.Plan {
	for _, record := range records {
		binding := record.Spec.Binding
		if binding == nil || binding.Plugin != q.plugin {
			continue
		}
		key := plugin.KeyOf(binding.APIVersion, binding.Kind, binding.Provider)
		if entry, _ := serving.Entry(key, true); key.GroupKind == q.kind && entry != nil && len(entry.Stages[abi.StageConvert]) > 0 {
			return plan.New(key, binding, q.plugin, serving)
		}
	}
	return nil
}

// with returns the plugins with one of them standing otherwise.
func with(all map[string]*plugin.Serving, name string, serving *plugin.Serving) map[string]*plugin.Serving {
	all = maps.Clone(all)
	all[name] = serving
	return all
}

func recordOf(p *plan.Plan, records []*v1alpha1.ProviderType) *v1alpha1.ProviderType {
	for _, record := range records {
		if status := record.Status; status.Plugin == p.Provider && plugin.KeyOf(status.APIVersion, status.Kind, status.Provider) == p.Key {
			return record
		}
	}
	return nil
}

// HasLoaded reports whether the modules have loaded that the API server is known to call. It then stays true.
func (s *Server) HasLoaded() bool {
	if s.hasLoaded.Load() {
		return true
	}
	answering := s.options.Catalog.Answering()
	for _, record := range s.options.Records.All() {
		for _, phase := range record.Status.Pipeline {
			if pipeline.IsReview(abi.Stage(phase.Stage)) && (answering.Lacks(record.Status.Plugin) || answering.Lacks(phase.Plugin)) {
				return false
			}
		}
	}
	s.hasLoaded.Store(true)
	return true
}

// reportCrash tells the leader, which may be another replica.
func (s *Server) reportCrash(ctx context.Context, v *plugin.Version, cause string) {
	obj := s.options.Plugins.Get(v.Name)
	if obj == nil {
		return
	}
	sess, release := session.Open(s.options.Reviewer.Cache, kube.Host)
	defer release()
	_, err := s.options.Plugins.Edit(ctx, sess, obj, "status", func(obj *v1alpha1.Plugin) {
		if known := obj.Status.RequestCrash; known == nil || !plugin.SameVersion(&known.Revision, &v.Revision) {
			obj.Status.RequestCrash = &v1alpha1.Rollback{Revision: v.Revision, Cause: pipeline.Shorten(cause, 1024)}
		}
	})
	if err != nil {
		s.options.Log.Error(err, "Cannot report a crash of a version on probation", "plugin", v.Name, "cause", cause)
	}
}
