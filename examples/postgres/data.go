package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
)

const (
	superuser         = "postgres"
	annotationVersion = "examples.stagehost.dev/postgres-version"
)

// The host never deletes a retained child, whatever this plugin or a later version of it does. Only deleteData can.
var (
	retained     = abi.ApplyOptions{Retain: new(true), Adopt: true} // such as a claim that was restored from a snapshot
	retainedOnce = abi.ApplyOptions{Retain: new(true), CreateOnly: true}
)

func secretName(g *group, role string) string {
	return g.Object.Name + "." + strings.ReplaceAll(role, "_", "-")
}

type login struct {
	sdk.Metadata
	Data map[string][]byte `json:"data"`
}

func (l *login) password() string { return string(l.Data["password"]) }

// applyLogin returns the stored Secret, since only the first apply writes anything.
func applyLogin(ctx context.Context, g *group, role string) (*login, error) {
	secret := &login{
		Metadata: sdk.Metadata{APIVersion: "v1", Kind: "Secret", ObjectMeta: sdk.ObjectMeta{Name: secretName(g, role)}},
		Data:     map[string][]byte{"username": []byte(role), "password": []byte(rand.Text())},
	}
	return secret, g.Kube.ApplyWith(ctx, retainedOnce, secret)
}

// superuserLogin makes no new password for old data, which it would not open.
func superuserLogin(ctx context.Context, g *group) (*login, error) {
	secret, name := &login{}, secretName(g, superuser)
	err := g.Kube.Get(ctx, abi.ObjectRef{APIVersion: "v1", Kind: "Secret", Name: name}, secret)
	if !sdk.IsNotFound(err) {
		return secret, err
	}
	err = g.Kube.Get(ctx, abi.ObjectRef{APIVersion: "v1", Kind: "PersistentVolumeClaim", Name: g.Object.Name + "-data"}, nil)
	switch {
	case err == nil:
		return nil, sdk.Stop("PasswordLost", "there is data, but Secret %s with its password is gone; restore it", name)
	case !sdk.IsNotFound(err):
		return nil, err
	}
	return applyLogin(ctx, g, superuser)
}

// checkData keeps a server from starting on an empty claim in place of a lost one, or on data that it cannot read.
func checkData(ctx context.Context, g *group) error {
	var claim sdk.Metadata
	name := g.Object.Name + "-data"
	err := g.Kube.Get(ctx, abi.ObjectRef{APIVersion: "v1", Kind: "PersistentVolumeClaim", Name: name}, &claim)
	written := claim.Annotations[annotationVersion]
	switch {
	case sdk.IsNotFound(err) && g.Object.Status.Address != "":
		return sdk.Stop("DataLost", "claim %s is gone; restore it, or to start empty create this object again", name)
	case sdk.IsNotFound(err):
		return nil
	case written != "" && written != fmt.Sprint(g.Object.Spec.Version):
		return sdk.Stop("OtherVersion", "claim %s holds data of version %s; create this object again with that version", name, written)
	}
	return err
}

// applyClaim returns a volume for a Pod. A claim is a child of its own, and not in the StatefulSet's immutable
// volumeClaimTemplates, so a resize changes nothing else and the Pod stays.
func applyClaim(ctx context.Context, g *group, purpose string) (volume o, err error) {
	name, spec := g.Object.Name+"-"+purpose, g.Object.Spec
	claim := o{"accessModes": []string{"ReadWriteOnce"}, "resources": o{"requests": o{"storage": spec.Storage}}}
	if spec.StorageClassName != nil {
		claim["storageClassName"] = *spec.StorageClassName
	}
	metadata := o{"name": name, "annotations": o{annotationVersion: fmt.Sprint(spec.Version)}}
	err = g.Kube.ApplyWith(ctx, retained, o{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim})
	return o{"name": purpose, "persistentVolumeClaim": o{"claimName": name}}, err
}

// deleteData does not wait: a claim goes once the host has deleted the StatefulSet, which comes after this phase.
func deleteData(ctx context.Context, g *group) error {
	if g.Object.Spec.DeletionPolicy != "Delete" {
		return nil
	}
	children, err := g.Kube.Children(ctx)
	if err != nil {
		return err
	}
	for _, child := range children {
		if child.Kind != "PersistentVolumeClaim" && child.Kind != "Secret" {
			continue
		}
		ref := abi.ObjectRef{APIVersion: "v1", Kind: child.Kind, Name: child.Name}
		if _, err := g.Kube.Delete(ctx, abi.DeleteRequest{ObjectRef: ref, UID: child.UID}); err != nil {
			return err
		}
		g.Event("DataDeleted", "deleted %s %s, as deletionPolicy says", child.Kind, child.Name)
	}
	return nil
}
