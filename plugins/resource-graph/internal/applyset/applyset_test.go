package applyset

import (
	"maps"
	"slices"
	"testing"
)

// The values are those that kro v0.9.4 wrote for such an instance.
func TestMarksAreThoseOfKro(t *testing.T) {
	id := ID("kro.run/v1alpha1", "Nully", "default", "nully")
	if id != "applyset-PSsnPKxSe0DneK-QcfWmt5WkZFM52C-ArDPFvBWLx0c-v1" {
		t.Errorf("the id is %s", id)
	}
	kinds := []string{GroupKind("v1", "Service"), GroupKind("apps/v1", "Deployment"), GroupKind("v1", "ConfigMap"), GroupKind("v1", "Service")}
	got := Inventory{Tooling: "kro/devel", GroupKinds: kinds}.Annotations(id)
	want := map[string]string{
		"applyset.kubernetes.io/additional-namespaces": "",
		"applyset.kubernetes.io/contains-group-kinds":  "ConfigMap,Deployment.apps,Service",
		"applyset.kubernetes.io/tooling":               "kro/devel",
		"internal.kro.run/applyset-inventory-hash":     "sha256:BHBm-KGdOu1xjXscje4d8fDucKMwXBc-xtoIhuylDbw",
	}
	if !maps.Equal(got, want) {
		t.Errorf("the annotations are %v", got)
	}
	if read := Read(want); !slices.Equal(read.GroupKinds, []string{"ConfigMap", "Deployment.apps", "Service"}) || len(read.Namespaces) > 0 {
		t.Errorf("read %v", read)
	}
}
