package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Source is where a module is pulled from.
//
// +kubebuilder:validation:XValidation:rule="has(self.oci) != has(self.https)",message="set one of oci and https"
type Source struct {
	// +optional
	OCI *OCISource `json:"oci,omitempty"`
	// +optional
	HTTPS *HTTPSSource `json:"https,omitempty"`
	// CABundle holds PEM certificates to trust besides the system's.
	// +optional
	CABundle string `json:"caBundle,omitempty"`
}

// OCISource is a wasm artifact in a registry.
type OCISource struct {
	// Reference is registry/repository with :tag, @sha256:digest or both. A tag alone is polled.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Reference string `json:"reference"`
	// Interval is how often a tag is polled. The default is 5m.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s"
	Interval *metav1.Duration `json:"interval,omitempty"`
	// PullSecret is of type kubernetes.io/dockerconfigjson.
	// +optional
	PullSecret SecretReference `json:"pullSecret,omitzero"`
	// PlainHTTP reaches the registry with no TLS.
	// +optional
	PlainHTTP bool `json:"plainHTTP,omitempty"`
}

// HTTPSSource is a module on a web server. If it must be signed, its bundle is at the same path plus .sigstore.json.
type HTTPSSource struct {
	// URL is where the module is downloaded from.
	// +kubebuilder:validation:Pattern=`^https://[^/@#]+/[^#]*$`
	// +kubebuilder:validation:MaxLength=2048
	URL string `json:"url"`
	// Digest is the module's.
	// +kubebuilder:validation:Pattern=`^sha256:[0-9a-f]{64}$`
	Digest string `json:"digest"`
}

// Verification names the signers of which one must have signed a module before it is put into service.
//
// +kubebuilder:validation:XValidation:rule="has(self.publicKeys) || has(self.identities)",message="set publicKeys or identities"
type Verification struct {
	// PublicKeys are PEM, as in cosign.pub.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	PublicKeys []string `json:"publicKeys,omitempty"`
	// Identities are for keyless signatures. The host needs --trusted-root for them.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	Identities []SignerIdentity `json:"identities,omitempty"`
}

// SignerIdentity is whom a signing certificate was issued to.
type SignerIdentity struct {
	// Issuer is the URL of the OpenID Connect provider.
	// +kubebuilder:validation:MinLength=1
	Issuer string `json:"issuer"`
	// Subject is a regular expression that must match the whole of the certificate's subject alternative name.
	// +kubebuilder:validation:MinLength=1
	Subject string `json:"subject"`
}

// ServiceAccountReference names a ServiceAccount.
type ServiceAccountReference struct {
	// Namespace is the namespace of the ServiceAccount.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`
	// Name is the name of the ServiceAccount.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
}
