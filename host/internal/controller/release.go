package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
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
func (r Release) Run(ctx context.Context, config *rest.Config, released func(object string)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, err := cache.New(ctx, config, cache.Options{Log: logr.Discard()})
	if err != nil {
		return err
	}
	session := session.Begin(client.NewTracker(func() {}), kube.Host)
	status, err := r.statusOfType(ctx, session)
	if err != nil {
		return err
	}
	resource, err := session.Resolve(ctx, status.APIVersion, status.Kind)
	if err != nil {
		return err
	}
	objects, err := client.Connection().As(kube.Host).List(ctx, kube.Collection{Resource: resource, MetadataOnly: true})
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
		if !holdsAny(object, status.Finalizers) {
			continue
		}
		if err := r.release(ctx, session, resource, object, status.Finalizers); err != nil {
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

func (r Release) statusOfType(ctx context.Context, session *session.Session) (*v1alpha1.ProviderTypeStatus, error) {
	resource, err := session.Resolve(ctx, v1alpha1.GroupVersion.String(), "ProviderType")
	if err != nil {
		return nil, err
	}
	object, err := session.GetLive(ctx, kube.Ref{Resource: resource, Key: types.NamespacedName{Name: r.Type}})
	if err == nil && object == nil {
		err = fmt.Errorf("there is no ProviderType %s; kubectl get providertypes lists them", r.Type)
	}
	record, err := decoded[v1alpha1.ProviderType](object, err)
	switch {
	case err != nil:
		return nil, err
	case record.Status.Kind == "":
		return nil, fmt.Errorf("%s has never been served, so no object holds its finalizer", r.Type)
	case healthOf(record.Status.Conditions).ready && !r.Force:
		return nil, fmt.Errorf("%s is served by plugin %s, which would put the finalizer back; remove the plugin first, or pass --force if the host is stopped",
			r.Type, record.Status.Plugin)
	}
	return &record.Status, nil
}

func (r Release) release(ctx context.Context, session *session.Session, resource kube.Resource, object *kube.Object, finalizers []string) (err error) {
	ref := kube.Ref{Resource: resource, Key: object.Key()}
	for attempts := 5; object != nil && !r.DryRun; attempts-- {
		kept := slices.DeleteFunc(slices.Clone(object.Finalizers), func(f string) bool { return slices.Contains(finalizers, f) })
		if _, err = session.Patch(ctx, ref, kube.FinalizersPatch(object, kept, false)); !apierrors.IsConflict(err) || attempts == 0 {
			break
		}
		object, err = session.GetLive(ctx, ref)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
