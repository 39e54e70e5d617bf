package controller

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// setUp tries a step until it works or ctx ends. It waits out an unreachable API server, but not a lack of rights.
func (c *Controller) setUp(ctx context.Context, step func(context.Context, *session.Session) error) error {
	wake := make(chan struct{}, 1)
	reader := c.client.NewTracker(func() { signal(wake) })
	defer reader.Close()
	for reported := ""; ; {
		session := session.Begin(reader, kube.Host)
		err := step(ctx, session)
		session.End()
		waiting := apierrors.ReasonForError(err) == kube.ReasonNoKindMatch || apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err)
		switch {
		case err == nil || ctx.Err() != nil:
			return nil
		case waiting:
		case !kube.IsOutage(err):
			return fmt.Errorf("setting up the resources of %s: %w", v1alpha1.GroupVersion.Group, err)
		case err.Error() != reported:
			reported = err.Error()
			c.log.Error(err, "Cannot reach the API server; trying again")
		}
		select {
		case <-wake:
		case <-time.After(establishDelay):
		case <-ctx.Done():
		}
	}
}

// openRecords creates the host's CRDs if they are absent. Only a leader updates them.
func (c *Controller) openRecords(ctx context.Context, session *session.Session) error {
	installErr := installOwnCRDs(ctx, session, false)
	var resources []kube.Resource
	for _, kind := range []string{"Plugin", "ProviderType"} {
		resource, err := session.Resolve(ctx, v1alpha1.GroupVersion.String(), kind)
		if err != nil && installErr != nil {
			return installErr // which matters only if nobody else has installed them
		}
		if err == nil {
			err = session.CanWatch(ctx, resource, kube.Scope{})
		}
		if err != nil {
			return err
		}
		resources = append(resources, resource)
	}
	c.plugins.records.open(c.client, resources[0], c.plugins.recordChanged)
	c.types.records.open(c.client, resources[1], c.types.recordChanged)
	close(c.connected)
	return nil
}

func (c *Controller) updateOwnCRDs(ctx context.Context, session *session.Session) error {
	err := installOwnCRDs(ctx, session, true)
	if err != nil && !kube.IsTransient(err) {
		c.log.Error(err, "Cannot update the host's own CRDs; fields that they lack are lost")
		return nil
	}
	return err
}

func installOwnCRDs(ctx context.Context, session *session.Session, update bool) error {
	crds, err := OwnCRDs()
	if err != nil {
		return err
	}
	install := crdInstaller{session: session, name: "host"}
	if update {
		return install.replace(ctx, crds)
	}
	return install.create(ctx, crds)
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
