package controller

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
	"github.com/stagehost/stagehost/host/internal/source"
)

// secret reads one that a Plugin names for the host's own use.
func (c *Controller) secret(ctx context.Context, ref v1alpha1.SecretReference) (map[string][]byte, error) {
	object, err := c.client.Connection().As(kube.Host).Get(ctx, kube.Ref{Resource: kube.Secrets, Key: types.NamespacedName(ref)})
	if err == nil && object == nil {
		err = apierrors.NewNotFound(kube.Secrets.GroupResource(), ref.Name)
	}
	secret, err := decoded[corev1.Secret](object, err)
	if err != nil {
		return nil, err
	}
	return secret.Data, nil
}

func (c *Controller) certificate(ctx context.Context, ref v1alpha1.SecretReference) (*tls.Certificate, error) {
	var certificate tls.Certificate
	data, err := c.secret(ctx, ref)
	if err == nil {
		certificate, err = tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	}
	if err != nil {
		return nil, fmt.Errorf("reading the client certificate in Secret %s: %w", types.NamespacedName(ref), err)
	}
	return &certificate, nil
}

func (c *Controller) pullCredentials(ctx context.Context, ref v1alpha1.SecretReference) (credentials.Store, error) {
	data, err := c.secret(ctx, ref)
	if err != nil {
		return nil, fmt.Errorf("reading pull Secret %s: %w", types.NamespacedName(ref), err)
	}
	store, err := source.ParseCredentials(ctx, data[corev1.DockerConfigJsonKey])
	if err != nil { // which may quote the credential
		return nil, fmt.Errorf("pull Secret %s has no valid %s; kubectl create secret docker-registry makes one", types.NamespacedName(ref), corev1.DockerConfigJsonKey)
	}
	return store, nil
}
