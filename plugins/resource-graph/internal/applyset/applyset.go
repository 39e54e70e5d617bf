// Package applyset reads and writes the marks by which kubectl and kro know what belongs to an instance. The host has
// marks of its own, and does not go by these.
package applyset

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"
)

// The labels of an instance, and of its resources.
const (
	LabelID     = "applyset.kubernetes.io/id"
	LabelPartOf = "applyset.kubernetes.io/part-of"
)

// AnnotationTooling holds [Inventory.Tooling].
const AnnotationTooling = "applyset.kubernetes.io/tooling"

const (
	annotationKinds      = "applyset.kubernetes.io/contains-group-kinds"
	annotationNamespaces = "applyset.kubernetes.io/additional-namespaces"
	annotationHash       = "internal.kro.run/applyset-inventory-hash"
)

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// ID is that of the set whose parent is an object.
func ID(apiVersion, kind, namespace, name string) string {
	return "applyset-" + hash(strings.Join([]string{name, namespace, kind, groupOf(apiVersion)}, ".")) + "-v1"
}

func groupOf(apiVersion string) string {
	group, _, hasGroup := strings.Cut(apiVersion, "/")
	if !hasGroup {
		return ""
	}
	return group
}

// GroupKind is a kind as an [Inventory] has it, such as Deployment.apps.
func GroupKind(apiVersion, kind string) string {
	return strings.TrimSuffix(kind+"."+groupOf(apiVersion), ".")
}

// Inventory says where the members of a set are to be looked for.
type Inventory struct {
	// Tooling names the program that keeps it.
	Tooling    string
	GroupKinds []string
	// Namespaces are those besides the parent's.
	Namespaces []string
}

// Read takes a parent's annotations.
func Read(annotations map[string]string) Inventory {
	split := func(key string) []string {
		return strings.FieldsFunc(annotations[key], func(r rune) bool { return r == ',' || r == ' ' })
	}
	return Inventory{Tooling: annotations[AnnotationTooling], GroupKinds: split(annotationKinds), Namespaces: split(annotationNamespaces)}
}

// Annotations returns those of the parent. The lists may be in any order, and repeat themselves.
func (i Inventory) Annotations(id string) map[string]string {
	join := func(items []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(items))), ",")
	}
	kinds, namespaces := join(i.GroupKinds), join(i.Namespaces)
	return map[string]string{
		AnnotationTooling: i.Tooling, annotationKinds: kinds, annotationNamespaces: namespaces,
		annotationHash: "sha256:" + hash(id+"\x00"+kinds+"\x00"+namespaces),
	}
}
