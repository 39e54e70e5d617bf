package installer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/kube"
)

type definition = apiextensionsv1.CustomResourceDefinition

// ConvertingAt returns an installer that knows where the plugin's convert stage is served.
func (i Installer) ConvertingAt(webhook *apiextensionsv1.WebhookClientConfig) Installer {
	i.webhook = webhook
	return i
}

func (i Installer) plugin() string { return strings.TrimPrefix(i.name, pluginInstaller) }

// decode returns a CRD as it is to be installed. A webhook that is the plugin's stays where it is: Repoint moves that.
func (i Installer) decode(shipped crd.Shipped, stored crd.Spec) (decoded *definition, _ error) {
	if err := json.Unmarshal(shipped.JSON, &decoded); err != nil {
		return nil, err
	}
	switch {
	case !shipped.Converts:
	case crd.IsConvertedBy(stored, i.plugin()):
		decoded.Spec.Conversion = stored.Conversion
	case i.webhook != nil:
		decoded.Spec.Conversion = crd.ConvertAt(i.webhook)
	default:
		decoded.Spec.Conversion = crd.ConvertAt(crd.Nowhere(i.plugin()))
	}
	return decoded, nil
}

// own returns a CRD that the installer keeps, or nil. It reads no more than the summary unless that is picked.
func (i Installer) own(ctx context.Context, name string, picks func(summary *kube.Object) bool) (*definition, error) {
	summary, err := i.session.Definition(ctx, name)
	if summary == nil || summary.Annotations[annotationInstalledBy] != i.name || !picks(summary) {
		return nil, err
	}
	whole, err := i.session.WholeDefinition(ctx, name)
	if whole == nil {
		return nil, err
	}
	stored := &definition{}
	return stored, whole.Decode(stored)
}

func hasWebhook(summary *kube.Object) bool { return summary.CRD.HasWebhook }

// Repoint has the API server call the host where it now is, and trust its certificates. It leaves a webhook that is not
// the plugin's yet, unless the CRDs are those of a version that serves.
func (i Installer) Repoint(ctx context.Context, crds []crd.Shipped, serves bool) error {
	for _, shipped := range crds {
		if !shipped.Converts || i.webhook == nil {
			continue
		}
		stored, err := i.own(ctx, shipped.Name, hasWebhook)
		if err != nil {
			return err
		}
		if stored == nil || !serves && !crd.IsConvertedBy(stored.Spec, i.plugin()) || equality.Semantic.DeepEqual(crd.WebhookOf(stored.Spec), i.webhook) {
			continue
		}
		stored.Spec.Conversion = crd.ConvertAt(i.webhook)
		if err := i.update(ctx, stored); err != nil {
			return err
		}
	}
	return nil
}

// Retreat carries out [crd.Retreat] for one CRD. serving holds all that the plugin's versions ship, and may be empty.
func (i Installer) Retreat(ctx context.Context, name string, serving []crd.Shipped) error {
	stored, err := i.own(ctx, name, hasWebhook)
	if stored == nil || !crd.IsConvertedBy(stored.Spec, i.plugin()) {
		return err
	}
	spec := crd.Retreat(stored, slices.DeleteFunc(slices.Clone(serving), func(s crd.Shipped) bool { return s.Name != name }))
	if equality.Semantic.DeepEqual(spec, stored.Spec) {
		return nil
	}
	next := i.withSpec(outdated{stored: stored, shipped: stored}, spec, "") // it is no longer as any version ships it
	return i.update(ctx, next)
}

// Converter gives an object in another apiVersion.
type Converter func(shipped crd.Shipped, object []byte, apiVersion string) ([]byte, error)

// CheckConversion refuses CRDs under which stored objects could not be read, or would lose something by being converted.
// It reads and converts the objects. serving is the conversion that is in use, or nil.
func (i Installer) CheckConversion(ctx context.Context, crds []crd.Shipped, provides []abi.Provides, convert, serving Converter) error {
	for _, shipped := range crds {
		stored, err := i.own(ctx, shipped.Name, func(summary *kube.Object) bool { return hasWebhook(summary) || shipped.Converts })
		if err != nil {
			return err
		}
		if stored == nil {
			continue
		}
		next, err := i.decode(shipped, stored.Spec)
		if err != nil {
			return err
		}
		if shipped.Converts || crd.IsConvertedBy(stored.Spec, i.plugin()) {
			if err := crd.CheckStored(stored, next.Spec, shipped.Converts); err != nil {
				return kube.Errorf(metav1.StatusReasonInvalid, "%v", err)
			}
		}
		if shipped.Converts {
			if err := i.checkRoundTrip(ctx, stored, next.Spec, provides, convert.of(shipped), serving.of(shipped)); err != nil {
				return err
			}
		}
	}
	return nil
}

// of is nil for a nil converter.
func (c Converter) of(shipped crd.Shipped) crd.Converter {
	if c == nil {
		return nil
	}
	return func(object map[string]any, version string) (converted map[string]any, _ error) {
		body, err := json.Marshal(object)
		if err == nil {
			body, err = c(shipped, body, shipped.Group+"/"+version)
		}
		if err == nil {
			err = utiljson.Unmarshal(body, &converted)
		}
		if err != nil {
			return nil, kube.Errorf(metav1.StatusReasonInvalid, "%v", err)
		}
		return converted, nil
	}
}

func (i Installer) checkRoundTrip(ctx context.Context, stored *definition, next crd.Spec, provides []abi.Provides, convert, serving crd.Converter) error {
	trip, err := crd.NewRoundTrip(stored.Spec, next, versionsInUse(next, provides))
	if err != nil {
		return kube.Errorf(metav1.StatusReasonInvalid, "CRD %s: %v", stored.Name, err)
	}
	err = eachObject(ctx, i.session, stored.Spec, func(object map[string]any) error { return trip.Add(object, convert, serving) })
	if err != nil {
		return fmt.Errorf("trying its conversion on the objects of CRD %s: %w", stored.Name, err)
	}
	if losses := DescribeLosses(trip.Losses()); len(losses) > 0 {
		const format = "converting the objects of CRD %s there and back would %s; keep what has no place in an annotation, or first drop it from version %s"
		return kube.Errorf(metav1.StatusReasonInvalid, format, stored.Name, strings.Join(losses, "; "), crd.StorageVersion(stored.Spec))
	}
	return nil
}
