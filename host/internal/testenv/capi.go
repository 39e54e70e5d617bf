package testenv

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/internal/codec"
)

// CAPIReleases is the environment variable that names a directory of real Cluster API releases.
// CONTRIBUTING.md describes it.
const CAPIReleases = "STAGEHOST_CAPI_RELEASES"

// ReleaseConfigMap holds a Cluster API release as its users store one.
func ReleaseConfigMap(namespace, name, metadata, components string) *corev1.ConfigMap {
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string]string{"metadata": metadata}}
	if len(metadata)+len(components) <= corev1.MaxSecretSize {
		configMap.Data["components"] = components
		return configMap
	}
	configMap.Annotations = map[string]string{"provider.cluster.x-k8s.io/compressed": "true"}
	configMap.BinaryData = map[string][]byte{"components": codec.Gzip([]byte(components))}
	return configMap
}
