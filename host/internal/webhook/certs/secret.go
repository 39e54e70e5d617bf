package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/host/internal/kube"
)

const (
	// SecretName is that of the Secret in which replicas share their authorities.
	SecretName = "stagehost-webhook"
	// keyPrefix has the version of the format. Each such key holds a certificate and its private key, in PEM.
	keyPrefix = "v1-authority-"
)

func decodeKeyring(data map[string][]byte) (k keyring) {
	for key, text := range data {
		// One that cannot be read is of no use to anybody, and is replaced.
		if certificate, err := tls.X509KeyPair(text, text); err == nil && strings.HasPrefix(key, keyPrefix) {
			k = append(k, authorityOf(certificate))
		}
	}
	slices.SortFunc(k, func(a, b authority) int { return a.ends.Compare(b.ends) })
	return k
}

func (k keyring) encodeInto(data map[string][]byte) error {
	maps.DeleteFunc(data, func(key string, _ []byte) bool { return strings.HasPrefix(key, keyPrefix) })
	for i, a := range k {
		key, err := x509.MarshalPKCS8PrivateKey(a.PrivateKey)
		if err != nil {
			return err
		}
		data[fmt.Sprint(keyPrefix, i, ".pem")] = append(certificatePEM(a.Leaf.Raw), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	}
	return nil
}

// syncSecret returns the Secret's authorities, after adding one if that is due. Of replicas that race, all but one fail.
func syncSecret(ctx context.Context, client kube.Client, namespace string, now time.Time) (keyring, error) {
	ref := kube.Ref{Resource: kube.Secrets}
	ref.Key.Namespace, ref.Key.Name = namespace, SecretName
	secret := corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Name: SecretName, Labels: map[string]string{"app.kubernetes.io/managed-by": "stagehost"}},
		Data:       map[string][]byte{},
	}
	stored, err := client.Get(ctx, ref)
	if stored != nil {
		err = stored.Decode(&secret)
	}
	if err != nil {
		return nil, err
	}
	k := decodeKeyring(secret.Data).current(now)
	if !k.needsRenewal(now) {
		return k, nil
	}
	added, err := newAuthority(now)
	if err != nil {
		return nil, err
	}
	k = append(k, added)
	if err := k.encodeInto(secret.Data); err != nil {
		return nil, err
	}
	body, err := json.Marshal(secret)
	if err != nil {
		return nil, err
	}
	if stored == nil {
		_, err = client.Create(ctx, kube.Secrets, namespace, body)
	} else {
		_, err = client.Update(ctx, ref, "", body)
	}
	return k, err
}
