// Package installer puts CRDs into a cluster, and carries out what package crd decides: it widens them, checks what
// narrowing would lose, and narrows them. It calls packages crd and session, and holds no lock.
package installer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/health"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/rollout"
)

const (
	annotationInstalledBy = kube.ReservedPrefix + "installed-by"
	// annotationInstalled is the digest of the CRD as it is shipped. widenedFor comes before it if the stored one has more.
	annotationInstalled = kube.ReservedPrefix + "installed"
	// annotationDropped is there from when a version is dropped until no object's managedFields name it.
	annotationDropped = kube.ReservedPrefix + "version-dropped"
	widenedFor        = "widened-for-"
	pluginInstaller   = "plugin/"

	// EstablishDelay backs up the event that says a CRD is Established.
	EstablishDelay = 500 * time.Millisecond
)

// Installer creates CRDs, and updates those that it created. It never waits for one, and never deletes one.
type Installer struct {
	session *session.Session
	name    string
	// webhook is where the plugin converts, or nil if that is not known.
	webhook *apiextensionsv1.WebhookClientConfig
}

// ForPlugin returns the installer of a plugin's CRDs.
func ForPlugin(sess *session.Session, name string) Installer {
	return Installer{session: sess, name: pluginInstaller + name}
}

// ForHost returns the installer of the host's own CRDs.
func ForHost(sess *session.Session) Installer { return Installer{session: sess, name: "host"} }

// HandOverCommand makes a CRD this installer's.
func (i Installer) HandOverCommand(name string) string {
	return fmt.Sprintf("kubectl annotate crd %s --overwrite %s=%s", name, annotationInstalledBy, i.name)
}

// outdated is a CRD that the Installer created, and that is not as it is now shipped.
type outdated struct {
	stored, shipped *apiextensionsv1.CustomResourceDefinition
	digest          string
}

// narrowed is the spec that it is to have in the end.
func (o outdated) narrowed() crd.Spec { return crd.Narrow(o.stored, o.shipped.Spec) }

// Create makes the CRDs that are absent.
func (i Installer) Create(ctx context.Context, crds []crd.Shipped) error {
	for _, shipped := range crds {
		if err := i.createOne(ctx, shipped); err != nil {
			return fmt.Errorf("installing CRD %s: %w", shipped.Name, err)
		}
	}
	return nil
}

func (i Installer) createOne(ctx context.Context, shipped crd.Shipped) error {
	stored, err := i.session.Definition(ctx, shipped.Name)
	if stored != nil || err != nil {
		return err
	}
	o := outdated{digest: shipped.Digest}
	o.shipped, err = i.decode(shipped, crd.Spec{})
	if err != nil {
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

// Widen gives the CRDs the additions of those that are shipped, and takes nothing from them. It changes none unless the
// API server would take them all, both widened and as they are shipped.
func (i Installer) Widen(ctx context.Context, crds []crd.Shipped) error {
	if err := i.Create(ctx, crds); err != nil {
		return err
	}
	all, err := i.findOutdated(ctx, crds, false)
	if err != nil {
		return err
	}
	var updates []*apiextensionsv1.CustomResourceDefinition
	dry := i
	dry.session = i.session.DryRun()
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

// Replace makes the CRDs as they are shipped, whatever their objects lose by that.
func (i Installer) Replace(ctx context.Context, crds []crd.Shipped) error {
	if err := i.Create(ctx, crds); err != nil {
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

// Check returns what Replace would do to the stored objects, which it reads.
func (i Installer) Check(ctx context.Context, crds []crd.Shipped, provides []abi.Provides) (rollout.CRDs, error) {
	all, err := i.findOutdated(ctx, crds, true)
	if err != nil {
		return rollout.CRDs{}, err
	}
	evidence := rollout.CRDs{Settled: len(all) == 0}
	for _, o := range all {
		if crd.OnlyAdds(o.stored.Spec, o.narrowed()) {
			continue
		}
		losses, err := Losses(ctx, i.session, o.stored, o.narrowed(), versionsInUse(o.stored.Spec, provides))
		if kube.IsTransient(err) {
			return rollout.CRDs{}, fmt.Errorf("reading the objects of CRD %s: %w", o.stored.Name, err)
		}
		lines := DescribeLosses(losses)
		if err != nil {
			lines = append(lines, fmt.Sprintf("take something away, and the host cannot tell whether objects hold it (%v)", err))
		}
		for _, line := range lines {
			evidence.Losses = append(evidence.Losses, "change CRD "+o.stored.Name+", and so "+line)
		}
	}
	return evidence, nil
}

// versionsInUse returns those that a plugin reads and writes a CRD's objects in.
func versionsInUse(spec crd.Spec, provides []abi.Provides) (inUse []string) {
	for _, entry := range provides {
		if version, isInGroup := strings.CutPrefix(entry.APIVersion, spec.Group+"/"); isInGroup && entry.Kind == spec.Names.Kind {
			inUse = append(inUse, version)
		}
	}
	return inUse
}

// isOutdated goes by the cached summary. widenedToo is set if one that has been widened for what is shipped counts.
func (i Installer) isOutdated(ctx context.Context, shipped crd.Shipped, widenedToo bool) (bool, error) {
	summary, err := i.session.Definition(ctx, shipped.Name)
	if summary == nil || summary.Annotations[annotationInstalledBy] != i.name {
		return false, err
	}
	installed := summary.Annotations[annotationInstalled]
	return installed != shipped.Digest && (widenedToo || installed != widenedFor+shipped.Digest), nil
}

// AreSettled reports whether the CRDs are known to be as they are shipped.
func (i Installer) AreSettled(ctx context.Context, crds []crd.Shipped) bool {
	return !slices.ContainsFunc(crds, func(shipped crd.Shipped) bool {
		isOutdated, err := i.isOutdated(ctx, shipped, true)
		return isOutdated || err != nil
	})
}

func (i Installer) findOutdated(ctx context.Context, crds []crd.Shipped, widenedToo bool) (all []outdated, _ error) {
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
		o.shipped, err = i.decode(shipped, o.stored.Spec)
		if err != nil {
			return nil, err
		}
		all = append(all, o)
	}
	return all, nil
}

func (i Installer) withSpec(o outdated, spec crd.Spec, installed string) *apiextensionsv1.CustomResourceDefinition {
	next := *o.stored
	next.Spec = spec
	next.Labels = labels.Merge(next.Labels, o.shipped.Labels)
	next.Annotations = labels.Merge(labels.Merge(next.Annotations, o.shipped.Annotations), map[string]string{annotationInstalledBy: i.name, annotationInstalled: installed})
	kept := crd.VersionNames(spec)
	if slices.ContainsFunc(crd.VersionNames(o.stored.Spec), func(name string) bool { return !slices.Contains(kept, name) }) {
		next.Annotations[annotationDropped] = "true"
	}
	return &next
}

func (i Installer) update(ctx context.Context, next *apiextensionsv1.CustomResourceDefinition) error {
	ref := kube.Ref{Resource: kube.CRDs}
	ref.Key.Name = next.Name
	if _, err := i.session.Update(ctx, ref, "", next); err != nil {
		return fmt.Errorf("installing CRD %s: %w", next.Name, err)
	}
	return nil
}

// FindOthers returns the first of the CRDs that another plugin has installed in another form, and that plugin.
func (i Installer) FindOthers(ctx context.Context, crds []crd.Shipped) (name, plugin string) {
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

// Problem returns what is wrong with the first of the CRDs that is not ready for use, or nil.
func Problem(ctx context.Context, sess *session.Session, plugin string, crds []crd.Shipped) *health.Report {
	for _, shipped := range crds {
		stored, _ := sess.Definition(ctx, shipped.Name)
		switch {
		case stored != nil && stored.CRD.NameClash != "":
			message := fmt.Sprintf("the names of CRD %s clash with another CRD's: %s; rename one of the two", shipped.Name, stored.CRD.NameClash)
			return new(health.NotReady(health.ReasonNameClash, message))
		case stored != nil && stored.CRD.Kind != shipped.Kind:
			message := fmt.Sprintf("CRD %s is installed for kind %s, not %s; rename one of the two", shipped.Name, stored.CRD.Kind, shipped.Kind)
			return new(health.NotReady(health.ReasonNameClash, message))
		case stored != nil && shipped.Converts && !strings.HasPrefix(stored.Annotations[annotationInstalledBy], pluginInstaller):
			const format = "CRD %s was not installed by the plugin, so the host does not convert it; to hand it over, run: %s"
			return new(health.NotReady(health.ReasonCRDNotUpdated, fmt.Sprintf(format, shipped.Name, ForPlugin(sess, plugin).HandOverCommand(shipped.Name))))
		case stored == nil || !stored.CRD.Established:
			return new(health.NotReady(health.ReasonEstablishing, fmt.Sprintf("CRD %s is not established yet", shipped.Name)))
		}
	}
	return nil
}
