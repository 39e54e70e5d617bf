package providertype

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
)

// Release says which objects to drop a type's finalizer from, with no delete phase run.
type Release struct {
	// Type is the name of the ProviderType.
	Type string
	// Namespace and Names narrow the objects.
	Namespace string
	Names     []string
	// Force goes ahead though the type is served.
	Force  bool
	DryRun bool
}

// Run reports each object that it has released.
func (r Release) Run(ctx context.Context, sess *session.Session, released func(object string)) error {
	status, err := r.statusOfType(ctx, sess)
	if err != nil {
		return err
	}
	resource, err := sess.Resolve(ctx, status.APIVersion, status.Kind)
	if err != nil {
		return err
	}
	objects, err := sess.Client().List(ctx, kube.Collection{Resource: resource, MetadataOnly: true})
	if err != nil {
		return err
	}

	var failures []error
	missing := slices.Clone(r.Names)
	for _, object := range objects {
		if r.Namespace != "" && object.Namespace != r.Namespace || len(r.Names) > 0 && !slices.Contains(r.Names, object.Name) {
			continue
		}
		missing = slices.DeleteFunc(missing, func(name string) bool { return name == object.Name })
		if !object.HasAnyFinalizer(status.Finalizers) {
			continue
		}
		if err := r.release(ctx, sess, resource, object, status.Finalizers); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", object, err))
		} else {
			released(object.String())
		}
	}
	for _, name := range missing {
		failures = append(failures, fmt.Errorf("there is no %s named %s", status.Kind, name))
	}
	return errors.Join(failures...)
}

func (r Release) statusOfType(ctx context.Context, sess *session.Session) (*v1alpha1.ProviderTypeStatus, error) {
	resource, err := typed.Resolve(ctx, sess, "ProviderType")
	if err != nil {
		return nil, err
	}
	object, err := sess.GetLive(ctx, kube.Ref{Resource: resource, Key: types.NamespacedName{Name: r.Type}})
	if err == nil && object == nil {
		err = fmt.Errorf("there is no ProviderType %s; kubectl get providertypes lists them", r.Type)
	}
	record, err := typed.Decode[v1alpha1.ProviderType](object, err)
	switch {
	case err != nil:
		return nil, err
	case record.Status.Kind == "":
		return nil, fmt.Errorf("%s has never been served, so no object holds its finalizer", r.Type)
	case health.Of(record.Status.Conditions).IsReady && !r.Force:
		return nil, fmt.Errorf("%s is served by plugin %s, which would put the finalizer back; remove the plugin first, or pass --force if the host is stopped",
			r.Type, record.Status.Plugin)
	}
	return &record.Status, nil
}

func (r Release) release(ctx context.Context, sess *session.Session, resource kube.Resource, object *kube.Object, finalizers []string) error {
	ref := kube.Ref{Resource: resource, Key: object.Key()}
	err := sess.RetryOnConflict(ctx, ref, object, func(object *kube.Object) error {
		if object == nil || r.DryRun {
			return nil
		}
		_, err := sess.Patch(ctx, ref, kube.FinalizersPatch(object, object.FinalizersWithout(finalizers)))
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
