package childset

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/stagehost/stagehost/host/internal/kube"
)

func TestWhichRefusalsLeadToARecreate(t *testing.T) {
	service, secret := kube.Resource{Version: "v1", Kind: "Service", Plural: "services"}, kube.Resource{Version: "v1", Kind: "Secret", Plural: "secrets"}
	custom := kube.Resource{Group: "a.test", Version: "v1", Kind: "Thing", Plural: "things", CRD: "uid"}
	spec := field.NewPath("spec", "a")
	for name, c := range map[string]struct {
		resource       kube.Resource
		cause          *field.Error
		isRepair, want bool
	}{
		"an immutable field":               {service, field.Invalid(spec, 1, "field is immutable"), false, true},
		"a clash with another's item":      {service, field.Duplicate(spec, "https"), false, true},
		"the same in a repair":             {service, field.Duplicate(spec, "https"), true, false},
		"a Secret that others have filled": {secret, field.TooLong(field.NewPath("data"), "", 1), false, false},
		"a label":                          {service, field.Invalid(field.NewPath("metadata", "labels"), "", "bad"), false, false},
		"a custom kind's rule":             {custom, field.Invalid(spec, 1, "cannot go back"), false, false},
		"a custom kind's immutable field":  {custom, field.Invalid(spec, 1, "it is immutable"), false, true},
	} {
		err := apierrors.NewInvalid(c.resource.GroupKind(), "a", field.ErrorList{c.cause})
		if got := isImmutable(err, c.resource, c.isRepair); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
