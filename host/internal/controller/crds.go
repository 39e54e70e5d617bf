package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

const (
	annotationInstalledBy = kube.ReservedPrefix + "installed-by"
	// annotationInstalled is the digest of the CRD as it is shipped. widenedFor comes before it if the stored one has more.
	annotationInstalled = kube.ReservedPrefix + "installed"
	widenedFor          = "widened-for-"
	pluginInstaller     = "plugin/"

	// establishDelay backs up the event that says a CRD is Established.
	establishDelay = 500 * time.Millisecond
)

// crdInstaller creates CRDs, and updates those that it created. It never waits for one, and never deletes one.
type crdInstaller struct {
	session *session.Session
	name    string
}

func installerFor(session *session.Session, pluginName string) crdInstaller {
	return crdInstaller{session: session, name: pluginInstaller + pluginName}
}

// outdated is a CRD that the crdInstaller created, and that is not as it is now shipped.
type outdated struct {
	stored, shipped *apiextensionsv1.CustomResourceDefinition
	digest          string
}

// narrowed is the spec that it is to have in the end.
func (o outdated) narrowed() crd.Spec { return crd.Narrow(o.stored, o.shipped.Spec) }

// create makes the CRDs that are absent.
func (i crdInstaller) create(ctx context.Context, crds []crd.Shipped) error {
	for _, shipped := range crds {
		if err := i.createOne(ctx, shipped); err != nil {
			return fmt.Errorf("installing CRD %s: %w", shipped.Name, err)
		}
	}
	return nil
}

func (i crdInstaller) createOne(ctx context.Context, shipped crd.Shipped) error {
	stored, err := i.session.Definition(ctx, shipped.Name)
	if stored != nil || err != nil {
		return err
	}
	o := outdated{digest: shipped.Digest}
	if err := json.Unmarshal(shipped.JSON, &o.shipped); err != nil {
		return err
	}
	o.stored = &apiextensionsv1.CustomResourceDefinition{TypeMeta: o.shipped.TypeMeta, ObjectMeta: metav1.ObjectMeta{Name: shipped.Name}}
	body, err := json.Marshal(i.withSpec(o, o.shipped.Spec, o.digest))
	if err != nil {
		return err
	}
	_, err = i.session.Create(ctx, kube.CRDs, "", body)
	return err
}

// widen gives the CRDs the additions of those that are shipped, and takes nothing from them. It changes none unless the
// API server would take them all, both widened and as they are shipped.
func (i crdInstaller) widen(ctx context.Context, crds []crd.Shipped) error {
	if err := i.create(ctx, crds); err != nil {
		return err
	}
	all, err := i.findOutdated(ctx, crds, false)
	if err != nil {
		return err
	}
	var updates []*apiextensionsv1.CustomResourceDefinition
	dry := crdInstaller{session: i.session.DryRun(), name: i.name}
	for _, o := range all {
		update := i.withSpec(o, o.narrowed(), o.digest)
		if err := dry.update(ctx, update); err != nil {
			return err
		}
		if !crd.OnlyAdds(o.stored.Spec, update.Spec) {
			update = i.withSpec(o, crd.Widen(o.stored.Spec, o.shipped.Spec), widenedFor+o.digest)
			if err := dry.update(ctx, update); err != nil {
				return fmt.Errorf("%w (in the CRD that has all of the old one too, and would serve during probation)", err)
			}
		}
		updates = append(updates, update)
	}
	for _, update := range updates {
		if err := i.update(ctx, update); err != nil {
			return err
		}
	}
	return nil
}

// replace makes the CRDs as they are shipped, whatever their objects lose by that.
func (i crdInstaller) replace(ctx context.Context, crds []crd.Shipped) error {
	if err := i.create(ctx, crds); err != nil {
		return err
	}
	all, err := i.findOutdated(ctx, crds, true)
	if err != nil {
		return err
	}
	for _, o := range all {
		if err := i.update(ctx, i.withSpec(o, o.narrowed(), o.digest)); err != nil {
			return err
		}
	}
	return nil
}

// check returns what replace would do to the stored objects, which it reads.
func (i crdInstaller) check(ctx context.Context, crds []crd.Shipped, provides []abi.Provides) (rollout.CRDs, error) {
	all, err := i.findOutdated(ctx, crds, true)
	if err != nil {
		return rollout.CRDs{}, err
	}
	evidence := rollout.CRDs{Settled: len(all) == 0}
	for _, o := range all {
		if crd.OnlyAdds(o.stored.Spec, o.narrowed()) {
			continue
		}
		var inUse []string
		for _, entry := range provides {
			if version, isInGroup := strings.CutPrefix(entry.APIVersion, o.stored.Spec.Group+"/"); isInGroup && entry.Kind == o.stored.Spec.Names.Kind {
				inUse = append(inUse, version)
			}
		}
		losses, err := installer.Losses(ctx, i.session, o.stored, o.narrowed(), inUse)
		if kube.IsTransient(err) {
			return rollout.CRDs{}, fmt.Errorf("reading the objects of CRD %s: %w", o.stored.Name, err)
		}
		lines := installer.DescribeLosses(losses)
		if err != nil {
			lines = append(lines, fmt.Sprintf("take something away, and the host cannot tell whether objects hold it (%v)", err))
		}
		for _, line := range lines {
			evidence.Losses = append(evidence.Losses, "change CRD "+o.stored.Name+", and so "+line)
		}
	}
	return evidence, nil
}

// isOutdated goes by the cached summary. widenedToo is set if one that has been widened for what is shipped counts.
func (i crdInstaller) isOutdated(ctx context.Context, shipped crd.Shipped, widenedToo bool) (bool, error) {
	summary, err := i.session.Definition(ctx, shipped.Name)
	if summary == nil || summary.Annotations[annotationInstalledBy] != i.name {
		return false, err
	}
	installed := summary.Annotations[annotationInstalled]
	return installed != shipped.Digest && (widenedToo || installed != widenedFor+shipped.Digest), nil
}

// areSettled reports whether the CRDs are known to be as they are shipped.
func (i crdInstaller) areSettled(ctx context.Context, crds []crd.Shipped) bool {
	return !slices.ContainsFunc(crds, func(shipped crd.Shipped) bool {
		isOutdated, err := i.isOutdated(ctx, shipped, true)
		return isOutdated || err != nil
	})
}

func (i crdInstaller) findOutdated(ctx context.Context, crds []crd.Shipped, widenedToo bool) (all []outdated, _ error) {
	for _, shipped := range crds {
		isOutdated, err := i.isOutdated(ctx, shipped, widenedToo)
		if err != nil {
			return nil, err
		}
		if !isOutdated {
			continue
		}
		o := outdated{digest: shipped.Digest}
		whole, err := i.session.WholeDefinition(ctx, shipped.Name)
		if err != nil {
			return nil, err
		}
		if whole == nil {
			continue // it has just gone, which wakes the caller
		}
		if err := whole.Decode(&o.stored); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(shipped.JSON, &o.shipped); err != nil {
			return nil, err
		}
		all = append(all, o)
	}
	return all, nil
}

func (i crdInstaller) withSpec(o outdated, spec crd.Spec, installed string) *apiextensionsv1.CustomResourceDefinition {
	next := *o.stored
	next.Spec = spec
	next.Labels = merged(next.Labels, o.shipped.Labels)
	next.Annotations = merged(next.Annotations, o.shipped.Annotations, map[string]string{annotationInstalledBy: i.name, annotationInstalled: installed})
	return &next
}

func (i crdInstaller) update(ctx context.Context, next *apiextensionsv1.CustomResourceDefinition) error {
	ref := kube.Ref{Resource: kube.CRDs}
	ref.Key.Name = next.Name
	if _, err := i.session.Update(ctx, ref, "", next); err != nil {
		return fmt.Errorf("installing CRD %s: %w", next.Name, err)
	}
	return nil
}

// findOthers returns the first of the CRDs that another plugin has installed in another form, and that plugin.
func (i crdInstaller) findOthers(ctx context.Context, crds []crd.Shipped) (name, pluginName string) {
	for _, shipped := range crds {
		stored, _ := i.session.Definition(ctx, shipped.Name)
		if stored == nil || stored.Annotations[annotationInstalledBy] == i.name {
			continue
		}
		other, isPlugins := strings.CutPrefix(stored.Annotations[annotationInstalledBy], pluginInstaller)
		if isPlugins && !strings.HasSuffix(stored.Annotations[annotationInstalled], shipped.Digest) {
			return shipped.Name, other
		}
	}
	return "", ""
}

func merged(all ...map[string]string) map[string]string {
	result := map[string]string{}
	for _, values := range all {
		maps.Copy(result, values)
	}
	return result
}

// crdHealth returns what is wrong with the first of the CRDs that is not ready for use, or nil.
func crdHealth(ctx context.Context, session *session.Session, crds []crd.Shipped) *health {
	for _, shipped := range crds {
		switch stored, _ := session.Definition(ctx, shipped.Name); {
		case stored != nil && stored.CRD.NameClash != "":
			message := fmt.Sprintf("the names of CRD %s clash with another CRD's: %s; rename one of the two", shipped.Name, stored.CRD.NameClash)
			return &health{reason: reasonNameClash, message: message}
		case stored != nil && stored.CRD.Kind != shipped.Kind:
			message := fmt.Sprintf("CRD %s is installed for kind %s, not %s; rename one of the two", shipped.Name, stored.CRD.Kind, shipped.Kind)
			return &health{reason: reasonNameClash, message: message}
		case stored == nil || !stored.CRD.Established:
			return &health{reason: reasonEstablishing, message: fmt.Sprintf("CRD %s is not established yet", shipped.Name)}
		}
	}
	return nil
}
