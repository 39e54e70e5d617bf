package plugin

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// Approval lets a plugin's wanted version do what its status lists.
type Approval struct {
	Plugin string
	DryRun bool
}

// Run passes what is to be approved to show, and then approves it.
func (a Approval) Run(ctx context.Context, sess *session.Session, show func(wanted v1alpha1.Revision, losses []string)) error {
	resource, err := typed.Resolve(ctx, sess, "Plugin")
	if err != nil {
		return err
	}
	ref := kube.Ref{Resource: resource, Key: types.NamespacedName{Name: a.Plugin}}
	obj, err := a.get(ctx, sess, ref)
	if err != nil {
		return err
	}
	status := obj.Status
	switch {
	case status.ObservedGeneration != obj.Generation:
		return fmt.Errorf("the host has not reported on the present spec of plugin %s yet; try again, or see whether it is running", a.Plugin)
	case len(status.AwaitingApproval) == 0:
		return fmt.Errorf("plugin %s waits for no approval; its status says: %s", a.Plugin, health.Of(status.Conditions).Message)
	case !plugin.SameVersion(status.Wanted, status.Serving):
		return fmt.Errorf("the wanted version of plugin %s is not the one that serves: %s", a.Plugin, health.Of(status.Conditions).Message)
	}
	show(*status.Wanted, status.AwaitingApproval)
	if a.DryRun {
		return nil
	}

	if slices.Contains(status.UsedApprovals, status.Wanted.Digest) {
		obj, err = a.withdraw(ctx, sess, ref, obj)
		if err != nil {
			return err
		}
	}
	// The version makes sure that what was shown is what is approved.
	patch := fmt.Appendf(nil, `{"spec":{"rollout":{"approved":%q}}}`, status.Wanted.Digest)
	_, err = sess.Patch(ctx, ref, kube.Patch{Type: types.MergePatchType, Data: patch, IfVersion: obj.ResourceVersion})
	if apierrors.IsConflict(err) {
		return fmt.Errorf("plugin %s has changed meanwhile, so nothing is approved; run this again", a.Plugin)
	}
	return err
}

func (a Approval) get(ctx context.Context, sess *session.Session, ref kube.Ref) (*v1alpha1.Plugin, error) {
	object, err := sess.GetLive(ctx, ref)
	if object == nil && err == nil {
		return nil, fmt.Errorf("there is no Plugin %s; kubectl get plugins lists them", a.Plugin)
	}
	return typed.Decode[v1alpha1.Plugin](object, err)
}

// withdraw takes off the approval of an earlier rollout of the same module, and waits until the host has seen that.
func (a Approval) withdraw(ctx context.Context, sess *session.Session, ref kube.Ref, shown *v1alpha1.Plugin) (obj *v1alpha1.Plugin, err error) {
	patch := kube.Patch{Type: types.MergePatchType, Data: []byte(`{"spec":{"rollout":{"approved":null}}}`)}
	if _, err := sess.Patch(ctx, ref, patch); err != nil {
		return nil, err
	}
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 30*time.Second, true, func(ctx context.Context) (bool, error) {
		obj, err = a.get(ctx, sess, ref)
		return err == nil && obj.Status.ObservedGeneration == obj.Generation, err
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("waiting for the host to see an earlier approval withdrawn: %w", err)
	case obj.Spec.Rollout.Approved != "":
		return nil, fmt.Errorf("the approval in %s has been used; take it out of that file, and run this again", obj.Annotations[annotationSpecFrom])
	case !plugin.SameVersion(obj.Status.Wanted, shown.Status.Wanted):
		return nil, fmt.Errorf("plugin %s has changed meanwhile, so nothing is approved; run this again", a.Plugin)
	}
	return obj, nil
}
