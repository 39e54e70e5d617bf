package offline

import (
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// checkMetadata refuses the names, labels, annotations, finalizers and owners that a server would.
func (k *Kind) checkMetadata(object *unstructured.Unstructured) error {
	return firstOf(validation.ValidateObjectMetaAccessor(object, k.Namespaced, k.checkName, field.NewPath("metadata")))
}

// checkName has the rules that a server keeps beside each built-in kind.
func (k *Kind) checkName(name string, isPrefix bool) []string {
	const maxLabel, maxCronJob = 63, 52
	switch k.Group {
	case "rbac.authorization.k8s.io", "certificates.k8s.io", "apiregistration.k8s.io", "policy":
		return content.IsPathSegmentName(name)
	}
	switch kind := k.GroupKind().String(); {
	case kind == "Event", kind == "IPAddress.networking.k8s.io":
		return content.IsPathSegmentName(name)
	case kind == "Namespace", kind == "Service", kind == "StatefulSet.apps":
		return validation.NameIsDNSLabel(name, isPrefix)
	case kind == "Job.batch" && !isPrefix && len(name) > maxLabel:
		return []string{content.MaxLenError(maxLabel)}
	case kind == "CronJob.batch" && !isPrefix && len(name) > maxCronJob:
		return []string{content.MaxLenError(maxCronJob)}
	}
	return validation.NameIsDNSSubdomain(name, isPrefix)
}
