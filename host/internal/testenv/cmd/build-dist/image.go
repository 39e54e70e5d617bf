package main

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// user is the one that the chart's Pods run as.
const user = 65532

// writeImage writes an OCI layout as a tar file. It has a manifest.json too, which is all that Docker reads unless it
// keeps its images in containerd.
func (r release) writeImage(ctx context.Context) error {
	portable, err := r.portableLayer(ctx)
	if err != nil {
		return err
	}
	var index v1.ImageIndex = empty.Index
	var forDocker tarball.Manifest
	for _, p := range r.platforms {
		image, err := r.image(ctx, p, portable)
		if err != nil {
			return err
		}
		descriptor := v1.Descriptor{Platform: &v1.Platform{OS: p.system, Architecture: p.architecture}}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: descriptor})
		described, err := r.describeForDocker(image, p)
		if err != nil {
			return err
		}
		forDocker = append(forDocker, described)
	}
	files, err := r.layOut(index)
	if err != nil {
		return err
	}
	manifest, err := json.Marshal(forDocker)
	if err != nil {
		return err
	}
	files["manifest.json"] = entry{data: manifest, mode: 0o644}

	var archive bytes.Buffer
	if err := files.writeTar(&archive, ""); err != nil {
		return err
	}
	output := filepath.Join(r.dir, "stagehost-image.tar")
	if err := os.WriteFile(output, archive.Bytes(), 0o644); err != nil {
		return err
	}
	fmt.Println(output)
	return nil
}

// portableLayer keeps the bundled plugins out of /plugins, where each would run and install its CRDs unasked.
func (r release) portableLayer(ctx context.Context) (v1.Layer, error) {
	files := tree{
		"etc/ssl/certs/ca-certificates.crt": {data: publicRoots(), mode: 0o644},
		"var/cache/stagehost/":              {mode: 0o700, owner: user},
	}
	for _, dir := range []string{"bundled/", "etc/", "etc/ssl/", "etc/ssl/certs/", "plugins/", "var/", "var/cache/"} {
		files[dir] = entry{mode: 0o755}
	}
	for _, pkg := range bundledPlugins() {
		module, err := r.buildPlugin(ctx, pkg)
		if err != nil {
			return nil, err
		}
		files["bundled/"+path.Base(pkg)+".wasm"] = module
	}
	return files.layer()
}

// publicRoots returns Mozilla's as PEM, but for those that it trusts only in part, which PEM cannot say.
func publicRoots() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

func (t tree) layer() (v1.Layer, error) {
	var archive bytes.Buffer
	if err := t.writeTar(&archive, ""); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

func (r release) image(ctx context.Context, p platform, portable v1.Layer) (v1.Image, error) {
	if p.system != "linux" {
		return nil, fmt.Errorf("an image cannot be made for %s", p.system)
	}
	host, err := r.buildHost(ctx, p)
	if err != nil {
		return nil, err
	}
	program, err := tree{"stagehost": host}.layer()
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           p.system,
		Architecture: p.architecture,
		Created:      v1.Time{Time: fixedTime},
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       fmt.Sprint(user, ":", user),
			Entrypoint: []string{"/stagehost"},
			Cmd:        []string{"run", "--plugins=/plugins", "--cache-dir=/var/cache/stagehost"},
			Labels:     map[string]string{ocispec.AnnotationVersion: r.version, ocispec.AnnotationLicenses: "Apache-2.0"},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, portable, program)
}

// describeForDocker gives the plain tag to this machine's architecture, since a tag there names only one.
func (r release) describeForDocker(image v1.Image, p platform) (tarball.Descriptor, error) {
	manifest, err := image.Manifest()
	if err != nil {
		return tarball.Descriptor{}, err
	}
	tag := "stagehost:" + r.version
	if p.architecture != runtime.GOARCH {
		tag += "-" + p.architecture
	}
	described := tarball.Descriptor{Config: blobPath(manifest.Config), RepoTags: []string{tag}}
	for _, layer := range manifest.Layers {
		described.Layers = append(described.Layers, blobPath(layer))
	}
	return described, nil
}

func blobPath(blob v1.Descriptor) string {
	return path.Join(ocispec.ImageBlobsDir, blob.Digest.Algorithm, blob.Digest.Hex)
}

func (r release) layOut(index v1.ImageIndex) (tree, error) {
	dir := filepath.Join(r.work, "layout")
	top := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index, Descriptor: v1.Descriptor{Annotations: map[string]string{
		ocispec.AnnotationRefName:  r.version,
		"io.containerd.image.name": "docker.io/library/stagehost:" + r.version,
	}}})
	if _, err := layout.Write(dir, top); err != nil {
		return nil, err
	}
	files := tree{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, found fs.DirEntry, err error) error {
		if err == nil && !found.IsDir() {
			files[name], err = readEntry(filepath.Join(dir, name), 0o644)
		}
		return err
	})
	return files, err
}
