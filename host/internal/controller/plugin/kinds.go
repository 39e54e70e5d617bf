package plugin

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// checkNewKinds catches a mistyped kind. Such a version could be neither promoted nor rolled back, and the right kind would
// have no passes and no webhooks for as long as it served.
func checkNewKinds(ctx context.Context, sess *session.Session, wanted, lastGood *plugin.Description) error {
	dropped, added := swappedKinds(wanted, lastGood)
	for _, entry := range added {
		_, err := sess.Resolve(ctx, entry.APIVersion, entry.Kind)
		if kube.IsNoKindMatch(err) {
			const format = "it provides %s in place of %s, and %v; check the spelling, or install a CRD that serves it"
			return clusterLack{health.ReasonKindNotServed, kube.Errorf(metav1.StatusReasonBadRequest, format, entry.Kind, dropped.Kind, err)}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// swappedKinds returns a type that only the last good version provides. If there is one, it also returns the new types
// whose kind the wanted version expects to find in the host's cluster.
func swappedKinds(wanted, lastGood *plugin.Description) (dropped abi.Provides, added []abi.Provides) {
	onlyOld := providedOnlyBy(lastGood, wanted)
	if len(onlyOld) == 0 {
		return dropped, nil
	}
	for _, entry := range providedOnlyBy(wanted, lastGood) {
		kind := plugin.KeyOf(entry.APIVersion, entry.Kind, entry.Name).GroupKind
		if !entry.Fleet && wanted.Ships(kind) == nil {
			added = append(added, entry)
		}
	}
	return onlyOld[0], added
}

func providedOnlyBy(one, other *plugin.Description) (entries []abi.Provides) {
	for _, entry := range one.Provides {
		if entry.Kind != "" && other.Entry(plugin.KeyOf(entry.APIVersion, entry.Kind, entry.Name), false) == nil {
			entries = append(entries, entry)
		}
	}
	return entries
}
