package controller

import (
	"cmp"
	"slices"

	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

// evidenceOn gathers what the objects of a plugin's types say of its trial.
func (t *providerTypes) evidenceOn(pluginName string, serving *plugin.Serving) rollout.Evidence {
	if serving == nil {
		return rollout.Evidence{Unsettled: true}
	}
	evidence := rollout.Evidence{Trial: serving.Trial}
	if !serving.OnTrial {
		return evidence
	}
	isAnyLoading := t.isAnyLoading()
	problem, settled := t.problemOf(pluginName, serving)
	evidence.Unsettled = !settled
	t.addTypes(&evidence, pluginName)

	idle := t.idleTypeExtendedBy(pluginName, evidence.Types)
	switch {
	case idle != "" && isAnyLoading:
		evidence.NotServed = idle + " waits for other plugins to load"
	case problem == nil:
	case problem.reason == reasonWaitingForProvider && idle == "" && len(evidence.Types) > 0:
		// Besides kinds that are served, it extends one that this cluster does without.
	default:
		evidence.NotServed = problem.message
	}
	return evidence
}

func (t *providerTypes) addTypes(evidence *rollout.Evidence, pluginName string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, state := range t.states {
		_, involved := state.involved[pluginName]
		switch {
		case state.awaited[pluginName] > 0:
			evidence.Unsettled = true
		case involved && state.starting:
			evidence.NotServed = key.String() + " waits for other plugins to load"
		}
		// A version that has left a type may have left children there.
		if state.server != nil && (involved || hadPart(state.status.Plugins, pluginName)) {
			ofType := rollout.TypeEvidence{Name: state.name}
			state.server.addEvidence(&ofType, pluginName, evidence.Trial)
			evidence.Types = append(evidence.Types, ofType)
		}
	}
	slices.SortFunc(evidence.Types, func(a, b rollout.TypeEvidence) int { return cmp.Compare(a.Name, b.Name) })
}

// idleTypeExtendedBy names another's type that is not served, and under which a plugin may have children.
func (t *providerTypes) idleTypeExtendedBy(pluginName string, served []rollout.TypeEvidence) (name string) {
	for _, record := range t.records.all() {
		isServed := slices.ContainsFunc(served, func(evidence rollout.TypeEvidence) bool { return evidence.Name == record.Name })
		if !isServed && record.Status.Plugin != pluginName && hadPart(pluginsOf(record), pluginName) {
			name = max(name, record.Name)
		}
	}
	return name
}
