package source

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/stagehost/stagehost/api/v1alpha1"
)

// maxSidecar is more than the API server would store.
const maxSidecar = 4 << 20

// Sidecar is the Plugin object in NAME.yaml.
type Sidecar struct {
	Name   string
	Plugin v1alpha1.Plugin
	// Err says why the file cannot be used.
	Err error
}

// ReadSidecar reads a NAME.yaml.
func ReadSidecar(path string) *Sidecar {
	s := &Sidecar{Name: filepath.Base(path)}
	data, err := readAtMost(path, maxSidecar)
	s.Err = err
	if err == nil {
		s.Plugin, s.Err = ParsePlugin(data)
	}
	if s.Err == nil && (s.Plugin.Spec.Source != nil || s.Plugin.Spec.Verification != nil) {
		s.Err = errors.New("spec.source and spec.verification are not for a file in the plugin directory; apply this Plugin with kubectl, and keep it under another name")
	}
	return s
}

// ParsePlugin reads a Plugin strictly, since a misspelt "grants" would leave the plugin with all that it asks for.
func ParsePlugin(data []byte) (plugin v1alpha1.Plugin, err error) {
	documents, err := Documents(data)
	if err != nil {
		return plugin, err
	}
	if len(documents) != 1 {
		return plugin, fmt.Errorf("it holds %d objects, and must hold one Plugin", len(documents))
	}
	var head metav1.TypeMeta
	want := metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Plugin"}
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(documents[0], &head); err != nil || head != want {
		return plugin, fmt.Errorf("it has apiVersion %q and kind %q, and must have %s and %s", head.APIVersion, head.Kind, want.APIVersion, want.Kind)
	}
	if err := checkUnits(documents[0]); err != nil {
		return plugin, err
	}
	unknown, err := strictjson.UnmarshalStrict(documents[0], &plugin)
	if err == nil && len(unknown) > 0 {
		err = unknown[0]
	}
	return plugin, err
}

// checkUnits names the field of a bad size or duration, which their own decoders do not.
func checkUnits(document []byte) error {
	for _, path := range []string{"limits.timeout", "limits.httpTimeout", "limits.tcpTimeout", "limits.execTimeout", "rollout.probation"} {
		if value := gjson.GetBytes(document, "spec."+path); value.Type != gjson.Null {
			if _, err := time.ParseDuration(value.Str); err != nil {
				return fmt.Errorf("spec.%s is %s, not a duration such as 30s", path, value.Raw)
			}
		}
	}
	for _, name := range []string{"moduleSize", "memory", "stack", "output", "state", "cache", "codec", "logs", "httpBody", "tcpBytes", "execOutput"} {
		if value := gjson.GetBytes(document, "spec.limits."+name); value.Type != gjson.Null {
			if _, err := resource.ParseQuantity(value.String()); err != nil {
				return fmt.Errorf("spec.limits.%s is %s, not a size such as 64Mi", name, value.Raw)
			}
		}
	}
	return nil
}
