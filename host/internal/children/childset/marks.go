package childset

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/children"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// The marks on a child. They are a stored format, whose version leads each hash.
const (
	marksVersion = "v1"

	labelParent = kube.ParentKey
	labelPlugin = kube.ReservedPrefix + "plugin"

	// annotationParent is apiVersion, kind, namespace and name, for people and for finding the parent.
	annotationParent = kube.ParentKey
	annotationPhase  = kube.ReservedPrefix + "phase"
	// annotationMember ties the marks to one object. Controllers and people copy labels and annotations from one
	// object to another, and a copy must never be pruned.
	annotationMember    = kube.ReservedPrefix + "member"
	annotationLifecycle = kube.ReservedPrefix + "lifecycle"
	annotationApplied   = kube.ReservedPrefix + "applied"
	// annotationDropped lists the unknown fields that were left out, so that their absence is not taken for drift.
	annotationDropped = kube.ReservedPrefix + "dropped"
	// annotationCreateOnly is "true" on a child that was applied with that option.
	annotationCreateOnly = kube.ReservedPrefix + "create-only"
	// annotationWidened is "true" on a CRD that a rollout has left with more than is applied.
	annotationWidened = kube.ReservedPrefix + "widened"
)

var (
	markLabels      = []string{labelParent, labelPlugin}
	markAnnotations = []string{
		annotationParent, annotationPhase, annotationMember, annotationLifecycle, annotationApplied, annotationDropped,
		annotationCreateOnly, annotationWidened, abi.AnnotationWouldLose,
	}
)

// IsMark reports whether a label or annotation is one of those on a child.
func IsMark(key string) bool {
	return slices.Contains(markLabels, key) || slices.Contains(markAnnotations, key)
}

func hash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return marksVersion + "-" + hex.EncodeToString(sum[:16])
}

func setID(provider string, resource kube.Resource, parent types.NamespacedName) string {
	return hash(provider, resource.Group, resource.Kind, parent.Namespace, parent.Name)
}

func memberHash(parentID string, child kube.ObjectID) string {
	return hash(parentID, child.Group, child.Kind, child.Namespace, child.Name)
}

// parentID returns the parent that an object's marks name, or "" if it has none of its own.
func parentID(o *kube.Object) string {
	if id := o.Labels[labelParent]; id != "" && o.Annotations[annotationMember] == memberHash(id, o.ID()) {
		return id
	}
	return ""
}

// isMember reports whether an object was marked as the parent's child. That holds though it has lost its labels.
func (s *Set) isMember(o *kube.Object) bool {
	return o.Annotations[annotationMember] == memberHash(s.id, o.ID())
}

func parentAnnotation(parent *kube.Object) string {
	return parent.APIVersion + " " + parent.String()
}

// namedParent reads what parentAnnotation wrote.
func namedParent(child *kube.Object) (apiVersion, kind string, key types.NamespacedName) {
	fields := strings.SplitN(child.Annotations[annotationParent], " ", 3)
	if len(fields) < 3 {
		return "", "", key
	}
	if namespace, name, namespaced := strings.Cut(fields[2], "/"); namespaced {
		return fields[0], fields[1], types.NamespacedName{Namespace: namespace, Name: name}
	}
	return fields[0], fields[1], types.NamespacedName{Name: fields[2]}
}

// Author is the phase that applied a child.
type Author struct{ Plugin, Phase string }

// Child is an object that bears a parent's marks.
type Child struct {
	*kube.Object
	ref kube.Ref
	// identity is whom to act as on it, and foundAs whose watch or list it came from.
	identity, foundAs kube.Identity
}

// Author is the phase that last applied the child.
func (c Child) Author() Author { return Author{c.Labels[labelPlugin], c.Annotations[annotationPhase]} }

// PluginOf returns the plugin that has applied an object with the labels, or "".
func PluginOf(labels map[string]string) string { return labels[labelPlugin] }

// Ref is where the child is.
func (c Child) Ref() kube.Ref { return c.ref }

func (c Child) lifecycle() children.Lifecycle {
	return children.Lifecycle(c.Annotations[annotationLifecycle])
}

// NeedsFinalizer reports whether only the host can delete the child with its parent.
func (c Child) NeedsFinalizer() bool { return c.lifecycle() == children.Tracked }

// IsKept reports whether the host would never delete the child.
func (c Child) IsKept() bool { return c.lifecycle().IsKept() }

// marks is the metadata that the host keeps on a child. An empty value is one that it must not have.
type marks struct {
	labels, annotations map[string]string
	// owner is the reference to the parent. ownerIsGiven is set if the plugin wrote it.
	owner        *metav1.OwnerReference
	ownerIsGiven bool
}

func (s *Set) marksFor(item *Item, decision children.Decision) marks {
	m := marks{
		labels: map[string]string{labelParent: s.id, labelPlugin: item.author.Plugin},
		annotations: map[string]string{
			annotationParent:        parentAnnotation(s.parent.Object),
			annotationPhase:         item.author.Phase,
			annotationMember:        memberHash(s.id, item.Ref.ID()),
			annotationLifecycle:     string(decision.Lifecycle),
			annotationCreateOnly:    "",
			annotationWidened:       "",
			abi.AnnotationWouldLose: item.wouldLose,
		},
	}
	if item.widened {
		m.annotations[annotationWidened] = "true"
	}
	if decision.CreateOnly {
		m.annotations[annotationCreateOnly] = "true"
	}
	switch {
	case decision.Lifecycle.IsKept():
	case item.owner != nil:
		m.owner, m.ownerIsGiven = item.owner, true
	case decision.Lifecycle == children.Owned:
		m.owner = s.controllerRef()
	}
	return m
}

func (s *Set) controllerRef() *metav1.OwnerReference {
	return metav1.NewControllerRef(s.parent.Object, s.parent.Object.GroupVersionKind())
}

// namesParent reports whether a reference is to the parent, under this UID or an earlier one.
func (s *Set) namesParent(ref metav1.OwnerReference) bool {
	return ref.Name == s.parent.Object.Name && schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() == s.parent.Object.GroupVersionKind().GroupKind()
}

func (s *Set) ownedByParent(child *kube.Object) bool { return child.HasOwner(s.parent.Object.UID) }

func (s *Set) hasOwner(child *kube.Object, want marks) bool {
	if !want.ownerIsGiven {
		return s.ownedByParent(child)
	}
	return slices.ContainsFunc(child.OwnerReferences, func(ref metav1.OwnerReference) bool {
		return equality.Semantic.DeepEqual(ref, *want.owner)
	})
}

type metadataPatch struct {
	Labels          map[string]*string       `json:"labels,omitempty"`
	Annotations     map[string]*string       `json:"annotations,omitempty"`
	OwnerReferences *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
}

// patchFor returns what would give a child the marks, or nil if it has them.
func (s *Set) patchFor(child *kube.Object, want marks) *metadataPatch {
	differing := func(have, want map[string]string) map[string]*string {
		changes := map[string]*string{}
		for key, value := range want {
			switch {
			case have[key] == value:
			case value == "":
				changes[key] = nil
			default:
				changes[key] = &value
			}
		}
		return changes
	}
	patch := metadataPatch{Labels: differing(child.Labels, want.labels), Annotations: differing(child.Annotations, want.annotations)}
	others := slices.DeleteFunc(append([]metav1.OwnerReference{}, child.OwnerReferences...), s.namesParent)
	switch references := len(child.OwnerReferences) - len(others); {
	case want.owner == nil && references > 0:
		patch.OwnerReferences = &others
	case want.owner != nil && (references != 1 || !s.hasOwner(child, want)):
		patch.OwnerReferences = new(append(others, *want.owner))
	}
	if len(patch.Labels) == 0 && len(patch.Annotations) == 0 && patch.OwnerReferences == nil {
		return nil
	}
	return &patch
}
