package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

const (
	annotationInstalledBy = kube.ReservedPrefix + "installed-by"
	annotationInstalled   = kube.ReservedPrefix + "installed"

	// establishDelay backs up the event that says a CRD is Established.
	establishDelay = 500 * time.Millisecond
)

// installer creates CRDs, and updates those that it created. It never waits for one, and never deletes one.
type installer struct {
	session *kube.Session
	name    string
	update  bool
	// inUse are the entries of a version that may have to serve again.
	inUse []abi.Provides
}

func (i installer) install(ctx context.Context, crds []catalog.CRD) error {
	for _, crd := range crds {
		if err := i.installOne(ctx, crd); err != nil {
			return fmt.Errorf("installing CRD %s: %w", crd.Name, err)
		}
	}
	return nil
}

func (i installer) installOne(ctx context.Context, crd catalog.CRD) error {
	digest := sandbox.Digest(crd.JSON)
	stored, err := i.session.Definition(ctx, crd.Name)
	if err != nil {
		return err
	}
	if stored != nil && (!i.update || stored.Annotations[annotationInstalledBy] != i.name || stored.Annotations[annotationInstalled] == digest) {
		return nil
	}

	var shipped apiextensionsv1.CustomResourceDefinition
	if err := json.Unmarshal(crd.JSON, &shipped); err != nil {
		return err
	}
	next := &apiextensionsv1.CustomResourceDefinition{TypeMeta: shipped.TypeMeta, ObjectMeta: metav1.ObjectMeta{Name: crd.Name}}
	if stored != nil {
		if stored, err = i.session.WholeDefinition(ctx, crd.Name); stored == nil {
			return err // or it has just gone, which wakes the caller
		}
		if err := stored.Decode(next); err != nil {
			return err
		}
		shipped.Spec.Versions = append(shipped.Spec.Versions, i.versionsToKeep(next, &shipped)...)
	}
	next.Spec = shipped.Spec
	next.Labels = merged(next.Labels, shipped.Labels)
	next.Annotations = merged(next.Annotations, shipped.Annotations, map[string]string{annotationInstalledBy: i.name, annotationInstalled: digest})

	if stored != nil {
		_, err = i.session.Update(ctx, kube.Ref{Resource: kube.CRDs, Key: stored.Key()}, "", next)
		return err
	}
	body, err := json.Marshal(next)
	if err == nil {
		_, err = i.session.Create(ctx, kube.CRDs, "", body)
	}
	return err
}

// versionsToKeep returns the versions that the shipped CRD drops, though objects are stored in them or a plugin
// version serves them.
func (i installer) versionsToKeep(stored, shipped *apiextensionsv1.CustomResourceDefinition) (kept []apiextensionsv1.CustomResourceDefinitionVersion) {
	for _, version := range stored.Spec.Versions {
		apiVersion := schema.GroupVersion{Group: stored.Spec.Group, Version: version.Name}.String()
		needed := slices.Contains(stored.Status.StoredVersions, version.Name) ||
			slices.ContainsFunc(i.inUse, func(p abi.Provides) bool { return p.APIVersion == apiVersion && p.Kind == stored.Spec.Names.Kind })
		dropped := !slices.ContainsFunc(shipped.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == version.Name })
		if needed && dropped {
			version.Storage = false
			kept = append(kept, version)
		}
	}
	return kept
}

func merged(all ...map[string]string) map[string]string {
	result := map[string]string{}
	for _, values := range all {
		maps.Copy(result, values)
	}
	return result
}

// crdHealth returns what is wrong with the first of the CRDs that is not ready for use, or nil.
func crdHealth(ctx context.Context, session *kube.Session, crds []catalog.CRD) *health {
	for _, crd := range crds {
		switch stored, _ := session.Definition(ctx, crd.Name); {
		case stored != nil && stored.CRD.NameClash != "":
			message := fmt.Sprintf("the names of CRD %s clash with another CRD's: %s; rename one of the two", crd.Name, stored.CRD.NameClash)
			return &health{reason: reasonNameClash, message: message}
		case stored != nil && stored.CRD.Kind != crd.Kind:
			message := fmt.Sprintf("CRD %s is installed for kind %s, not %s; rename one of the two", crd.Name, stored.CRD.Kind, crd.Kind)
			return &health{reason: reasonNameClash, message: message}
		case stored == nil || !stored.CRD.Established:
			return &health{reason: reasonEstablishing, message: fmt.Sprintf("CRD %s is not established yet", crd.Name)}
		}
	}
	return nil
}
