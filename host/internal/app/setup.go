package app

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/loop"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// setUp tries a step until it works or ctx ends. It waits out an unreachable API server, but not a lack of rights.
func (h *Host) setUp(ctx context.Context, step func(context.Context, *session.Session) error) (failure error) {
	trying, stop := context.WithCancel(ctx)
	defer stop()
	var reported string
	loop.Follow(trying, h.parts.cache, loop.NewSignal(), wait.Backoff{Duration: installer.EstablishDelay}, func(sess *session.Session) bool {
		err := step(ctx, sess)
		switch {
		case err == nil || ctx.Err() != nil:
			stop()
		case kube.IsRefusal(err) && !kube.IsNoKindMatch(err):
			failure = fmt.Errorf("setting up the resources of %s: %w", v1alpha1.GroupVersion.Group, err)
			stop()
		case kube.IsOutage(err) && err.Error() != reported:
			reported = err.Error()
			h.options.Log.Error(err, "Cannot reach the API server; trying again")
		}
		return false
	})
	return failure
}

// open creates the host's CRDs if they are absent, and has the controllers read their objects.
func (h *Host) open(ctx context.Context, sess *session.Session) error {
	crds, err := OwnCRDs()
	if err != nil {
		return err
	}
	installErr := installer.ForHost(sess).Create(ctx, crds)
	var resources []kube.Resource
	for _, kind := range []string{"Plugin", "ProviderType"} {
		resource, err := typed.Resolve(ctx, sess, kind)
		if err != nil {
			return cmp.Or(installErr, err) // which matters only if nobody else has installed them
		}
		if err := sess.CanWatch(ctx, resource, kube.Scope{}); err != nil {
			return err
		}
		resources = append(resources, resource)
	}
	h.parts.plugins.Open(resources[0])
	h.parts.types.Open(resources[1])
	close(h.connected)
	return nil
}

// updateOwnCRDs is only for the leader.
func (h *Host) updateOwnCRDs(ctx context.Context, sess *session.Session) error {
	crds, err := OwnCRDs()
	if err != nil {
		return err
	}
	err = installer.ForHost(sess).Replace(ctx, crds)
	if kube.IsRefusal(err) {
		h.options.Log.Error(err, "Cannot update the host's own CRDs; fields that they lack are lost")
		return nil
	}
	return err
}

// OwnCRDs returns those of group stagehost.dev.
func OwnCRDs() (all []crd.Shipped, _ error) {
	err := fs.WalkDir(v1alpha1.CRDs, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := v1alpha1.CRDs.ReadFile(path)
		if err != nil {
			return err
		}
		crds, err := plugin.ParseCRDs(text)
		all = append(all, crds...)
		return err
	})
	return all, err
}

// Connect returns a session for a command. Its watches end with ctx.
func Connect(ctx context.Context, config *rest.Config, log logr.Logger) (*session.Session, error) {
	objects, err := cache.New(ctx, config, cache.Options{Log: log})
	if err != nil {
		return nil, err
	}
	sess, _ := session.Open(objects, kube.Host)
	return sess, nil
}
