package app

import (
	"context"
	"crypto/tls"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/source"
)

// secrets reads those that a Plugin names for the host's own use.
type secrets struct{ host kube.Client }

func (s secrets) data(ctx context.Context, ref v1alpha1.SecretReference) (map[string][]byte, error) {
	secret, err := typed.Decode[corev1.Secret](s.host.Get(ctx, kube.Ref{Resource: kube.Secrets, Key: types.NamespacedName(ref)}))
	if err != nil {
		return nil, err
	}
	if secret == nil {
		return nil, apierrors.NewNotFound(kube.Secrets.GroupResource(), ref.Name)
	}
	return secret.Data, nil
}

func (s secrets) certificate(ctx context.Context, ref v1alpha1.SecretReference) (*tls.Certificate, error) {
	var certificate tls.Certificate
	data, err := s.data(ctx, ref)
	if err == nil {
		certificate, err = tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	}
	if err != nil {
		return nil, fmt.Errorf("reading the client certificate in Secret %s: %w", types.NamespacedName(ref), err)
	}
	return &certificate, nil
}

func (s secrets) pullCredentials(ctx context.Context, ref v1alpha1.SecretReference, repository string) (credentials.Store, error) {
	data, err := s.data(ctx, ref)
	if err != nil {
		return nil, fmt.Errorf("reading pull Secret %s: %w", types.NamespacedName(ref), err)
	}
	store, err := source.ParseCredentials(ctx, data[corev1.DockerConfigJsonKey], repository)
	if err != nil { // which may quote the credential
		return nil, fmt.Errorf("pull Secret %s has no valid %s; kubectl create secret docker-registry makes one", types.NamespacedName(ref), corev1.DockerConfigJsonKey)
	}
	return store, nil
}
