package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/host/internal/crd"
)

// maxNamedLosses keeps an annotation or a message within bounds.
const maxNamedLosses = 20

// Losses reads every object of a CRD from the API server, and returns what they would lose by the next spec. inUse is
// as for [crd.NewCheck].
func (s *Session) Losses(ctx context.Context, stored *apiextensionsv1.CustomResourceDefinition, next crd.Spec, inUse []string) ([]crd.Loss, error) {
	check, err := crd.NewCheck(stored, next, inUse)
	if err != nil {
		return nil, err
	}
	ctx = AsHost(ctx)
	resource, err := s.resolve(ctx, stored.Spec.Group+"/"+crd.StorageVersion(stored.Spec), stored.Spec.Names.Kind, true)
	if err != nil {
		return nil, err
	}
	var failures []error
	_, err = s.client.listLive(ctx, listQuery{resource: resource}, func(o *Object) {
		var object map[string]any
		if err := utiljson.Unmarshal(o.Body, &object); err != nil {
			failures = append(failures, err)
			return
		}
		check.Add(object)
	})
	return check.Losses(), errors.Join(append(failures, err)...)
}

// DescribeLosses returns a line for each of the first few.
func DescribeLosses(losses []crd.Loss) (lines []string) {
	for _, loss := range losses[:min(len(losses), maxNamedLosses)] {
		lines = append(lines, loss.String())
	}
	if more := len(losses) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("do the like to %d more fields", more))
	}
	return lines
}

// protectCRD changes the manifest of a child CRD so that its objects lose nothing: whatever they hold if the plugin's
// version is unproven, and otherwise if the plugin asks for that, or if the change has come with a rollout.
func (f *Family) protectCRD(ctx context.Context, a Application, item *Item, live *Object) error {
	unproven := f.rollout.IsUnproven()
	cameWithRollout := a.Options.KeepStoredFields == nil && live.Annotations[annotationWidened] == "true"
	isAsked := a.Options.KeepStoredFields != nil && *a.Options.KeepStoredFields
	if !live.CRD.Established || !unproven && !cameWithRollout && !isAsked {
		return nil
	}
	var stored, next apiextensionsv1.CustomResourceDefinition
	whole, err := f.bodyOf(ctx, item.Ref, live)
	if err != nil {
		return err
	}
	if err := whole.Decode(&stored); err != nil {
		return err
	}
	if err := convertJSON(item.Manifest.Object, &next); err != nil {
		return Errorf(metav1.StatusReasonInvalid, "it is not a CustomResourceDefinition: %v", err)
	}
	// After a rollback, even a mere addition has to be taken away again.
	item.widened = unproven
	if crd.OnlyAdds(stored.Spec, next.Spec) {
		return nil
	}

	var safe crd.Spec
	if unproven {
		safe = crd.Widen(stored.Spec, next.Spec)
		f.notify(Notice{What: ProtectionKept, Child: item.identity()})
	} else {
		// A mistake in the CRD as it is applied must show now, though a wider one may not have it.
		dry := *f
		dry.session = f.session.DryRun()
		if _, err := dry.send(ctx, a, item, applyBody{content: item.Manifest.Object}); err != nil {
			return err
		}
		losses, err := f.session.Losses(ctx, &stored, next.Spec, nil)
		if err != nil {
			return fmt.Errorf("looking at what its objects hold: %w", err)
		}
		if len(losses) == 0 {
			return nil
		}
		safe = crd.Keep(stored.Spec, next.Spec, losses)
		item.wouldLose, item.widened = strings.Join(DescribeLosses(losses), "\n"), cameWithRollout
		if cameWithRollout {
			f.notify(Notice{What: FieldsKept, Child: item.identity(), Detail: strings.Join(DescribeLosses(losses), "; ")})
		}
	}
	var spec map[string]any
	if err := convertJSON(safe, &spec); err != nil {
		return err
	}
	item.Manifest.Object["spec"] = spec
	return nil
}

func convertJSON(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(data, into)
}
