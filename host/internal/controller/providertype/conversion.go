package providertype

import (
	"context"

	"github.com/tidwall/gjson"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/plan"
)

// offerConversion has the API server call the host about a bound kind, if the plugin has applied its CRD. The plugin
// cannot know where the host is reached, and is to serve a second version only once the CRD says so.
func (r *typeReconcile) offerConversion(ctx context.Context, next *plan.Plan) error {
	return r.logRefusal(offerConversion(ctx, r.session, next, r.options.Registrar.Conversion(next.Provider)))
}

func offerConversion(ctx context.Context, sess *session.Session, next *plan.Plan, at *apiextensionsv1.WebhookClientConfig) error {
	if next.Binding == nil || at == nil || len(next.Newest().Pipeline.Called(abi.StageConvert)) == 0 {
		return nil
	}
	return editVersions(ctx, sess, next.Resource, func(stored *apiextensionsv1.CustomResourceDefinition) {
		isOwn := childset.PluginOf(stored.Labels) == next.Provider
		if isOwn && (crd.WebhookOf(stored.Spec) == nil || crd.IsConvertedBy(stored.Spec, next.Provider)) {
			stored.Spec.Conversion = crd.ConvertAt(at)
		}
	})
}

// withdrawConversion stops serving the versions of a bound kind that nobody will convert, since the garbage collector may
// pick one of those.
func (r *typeReconcile) withdrawConversion(ctx context.Context) error {
	binding := r.record.Spec.Binding
	resource, err := r.session.Resolve(ctx, binding.APIVersion, binding.Kind)
	if kube.IsNoKindMatch(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return r.logRefusal(editVersions(ctx, r.session, resource, func(stored *apiextensionsv1.CustomResourceDefinition) {
		for i, version := range stored.Spec.Versions {
			if !version.Storage && version.Name != resource.Version && crd.IsConvertedBy(stored.Spec, binding.Plugin) {
				stored.Spec.Versions[i].Served = false
			}
		}
	}))
}

// logRefusal lets the type be served, or its binding go, though the host may not change the CRD.
func (r *typeReconcile) logRefusal(err error) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	r.options.Log.Error(err, "Cannot set how a bound kind is converted; give the host the verb update on its CRD", "type", r.record.Name)
	return nil
}

// editVersions changes a resource's CRD, if that has several versions.
func editVersions(ctx context.Context, sess *session.Session, resource kube.Resource, edit func(*apiextensionsv1.CustomResourceDefinition)) error {
	if resource.CRD == "" {
		return nil
	}
	whole, err := sess.WholeDefinition(ctx, resource.GroupResource().String())
	if whole == nil || gjson.GetBytes(whole.Body, "spec.versions.#").Int() < 2 {
		return err
	}
	stored, err := typed.Decode[apiextensionsv1.CustomResourceDefinition](whole, nil)
	if err != nil {
		return err
	}
	next := stored.DeepCopy()
	edit(next)
	if equality.Semantic.DeepEqual(stored.Spec, next.Spec) {
		return nil
	}
	_, err = sess.Update(ctx, kube.Ref{Resource: kube.CRDs, Key: whole.Key()}, "", next)
	return err
}
