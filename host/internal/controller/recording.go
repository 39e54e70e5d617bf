package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/record"
)

const annotationRecord = kube.ReservedPrefix + "record"

// startRecording writes recordings in the background. finish waits for those that are queued, but not past the drain.
func (c *Controller) startRecording() (finish func()) {
	if c.options.Recordings == nil {
		return func() {}
	}
	ctx, stop := context.WithCancel(c.life)
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.options.Recordings.Run(ctx)
	}()
	return func() {
		stop()
		select {
		case <-done:
		case <-c.life.Done():
		}
	}
}

// keepRecording keeps a pass that is asked for, or that failed in a new way.
func (p *pass) keepRecording(result pipeline.Result) {
	if p.options.Recordings == nil {
		return
	}
	p.memory.metSecrets = p.memory.metSecrets || p.calls.MetSecrets || p.resource.IsSecret()
	var failure string
	for _, verdict := range append(result.Ignored, result.Verdict) {
		if verdict.Outcome == abi.OutcomeRetry || verdict.Outcome == abi.OutcomeStop {
			failure += fmt.Sprintln(p.began.Generation, p.assembly.id, verdict.Phase, verdict.Reason)
		}
	}
	isNews := failure != "" && failure != p.memory.recorded
	if !isNews && p.began.Annotations[annotationRecord] != "true" || p.options.Recordings.Keep(p.entry()) {
		p.memory.recorded = failure
	}
}

func (p *pass) entry() record.Entry {
	r := &record.Recording{
		Type: p.name, Spec: v1alpha1.ProviderTypeSpec{DisabledPhases: p.plan.disabled, Binding: p.plan.binding}, Provider: p.plan.key.Provider, Cluster: p.cluster,
		Object: p.began.Body, Began: p.stamp.Now, Verdict: p.report.Verdict,
	}
	for _, resource := range union([]kube.Resource{p.assembly.resource}, p.session.Tracker().Resources()) {
		r.Kinds = append(r.Kinds, record.Kind{
			APIVersion: resource.APIVersion(), Kind: resource.Kind, Plural: resource.Plural, Namespaced: resource.Namespaced, HasStatus: resource.HasStatus,
		})
	}
	metSecrets := p.memory.metSecrets
	for _, name := range slices.Sorted(maps.Keys(p.assembly.versions)) {
		v := p.assembly.versions[name]
		handlesSecrets := v.Caller.Grants.ReachesSecrets()
		r.Plugins = append(r.Plugins, &record.Plugin{Name: name, Revision: v.Revision, Grants: v.Granted, Module: v.Module.Bytes, HandlesSecrets: handlesSecrets})
		metSecrets = metSecrets || handlesSecrets && !p.fresh // its passes before this host's are unknown
	}
	return record.Entry{Recording: r, Tape: p.tape, Subject: p.subjectOf(p.key), MetSecrets: metSecrets}
}
