package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// stateDir holds all that a cluster needs to come back with the same data, address and credentials.
type stateDir struct {
	root string
	lock *fileutil.LockedFile
}

func openStateDir(path string) (*stateDir, error) {
	root, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, err
	}
	d := &stateDir{root: root}
	d.lock, err = fileutil.TryLockFile(d.path("lock"), os.O_CREATE|os.O_WRONLY, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("another cluster is running in %s; stop it or pick another --dir", root)
	}
	if err != nil {
		return nil, err
	}
	// The kubeconfig signals readiness, so one left by a killed cluster must go.
	if err := os.Remove(d.path("kubeconfig")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return d, nil
}

func (d *stateDir) path(name string) string { return filepath.Join(d.root, name) }

func (d *stateDir) close() {
	_ = os.Remove(d.path("kubeconfig"))
	_ = d.lock.Close()
}

// keep returns the named file's content, generating it on first use.
func (d *stateDir) keep(name string, generate func() ([]byte, error)) ([]byte, error) {
	data, err := os.ReadFile(d.path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	if data, err = generate(); err != nil {
		return nil, err
	}
	return data, d.write(name, data)
}

// write is atomic, so that whoever waits for the file never reads half of it.
func (d *stateDir) write(name string, data []byte) error {
	temporary := d.path("." + name)
	if err := os.WriteFile(temporary, data, 0o600); err != nil {
		return err
	}
	return os.Rename(temporary, d.path(name))
}

func (d *stateDir) writeKubeconfig(config *rest.Config) error {
	const name = "stagehost"
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	return d.write("kubeconfig", data)
}
