package source

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

const (
	ociScheme = "oci://"

	// These are of the CNCF's layout for wasm artifacts.
	configType = "application/vnd.wasm.config.v0+json"
	layerType  = "application/wasm"
	// olderLayerType came before that layout.
	olderLayerType = "application/vnd.wasm.content.layer.v1+wasm"

	bundleType          = "application/vnd.dev.sigstore.bundle"
	annotationSignature = "dev.cosignproject.cosign/signature"
	annotationPredicate = "dev.sigstore.bundle.predicateType"

	// maxMetadata bounds a manifest or a signature. The others bound how many are read.
	maxMetadata   = 1 << 20
	maxSignatures = 32
	maxReferrers  = 1000
)

// Repository is one in a registry, with the tag or digest that it was named by.
type Repository struct {
	*remote.Repository
	// tag is empty if a digest alone was given.
	tag string
}

func parseReference(text string) (_ registry.Reference, tag string, _ error) {
	text = strings.TrimPrefix(text, ociScheme)
	ref, err := registry.ParseReference(text)
	switch {
	case strings.Contains(text, "://"):
		err = errors.New("a reference has no scheme")
	case err == nil && ref.Reference == "":
		err = errors.New("it has no tag or digest")
	}
	if err != nil {
		return ref, "", refuse(reasonInvalid, "%q: %s; it must be like registry.example.com/team/name:1.0, or end in @sha256: and a digest",
			text, strings.TrimPrefix(err.Error(), errdef.ErrInvalidReference.Error()+": "))
	}
	tagged, _, _ := strings.Cut(text, "@")
	return ref, strings.TrimPrefix(strings.TrimPrefix(tagged, ref.Registry+"/"+ref.Repository), ":"), nil
}

// Open makes no request.
func Open(reference string, client *http.Client, store credentials.Store, plainHTTP bool) (*Repository, error) {
	ref, tag, err := parseReference(reference)
	if err != nil {
		return nil, err
	}
	authorizing := &auth.Client{Client: client, Cache: auth.NewCache(), Credential: credentials.Credential(store)}
	authorizing.SetUserAgent("stagehost")
	return &Repository{&remote.Repository{Reference: ref, Client: authorizing, PlainHTTP: plainHTTP, MaxMetadataBytes: maxMetadata}, tag}, nil
}

func (r *Repository) pinnedTo(manifest digest.Digest) string {
	return strings.TrimSuffix(r.Reference.Registry+"/"+r.Reference.Repository+":"+r.tag, ":") + "@" + manifest.String()
}

// Pin returns the reference with the digest that it has now. That costs no request if it was given one.
func (r *Repository) Pin(ctx context.Context) (string, error) {
	if given, err := r.Reference.Digest(); err == nil {
		return r.pinnedTo(given), nil
	}
	found, err := r.Resolve(ctx, r.tag)
	return r.pinnedTo(found.Digest), err
}

// Push stores a module under the tag, and returns the pinned reference.
func (r *Repository) Push(ctx context.Context, wasm []byte, name, version string, created time.Time) (string, error) {
	if r.Reference.Reference != r.tag {
		return "", errors.New("a module is pushed to a tag; its digest follows from it")
	}
	layer := content.NewDescriptorFromBytes(layerType, wasm)
	layer.Annotations = map[string]string{oci.AnnotationTitle: name + ".wasm"}
	// Pushing a copy of the file must not move the tag off the digest that was signed.
	if held, _, err := r.manifest(ctx, r.tag); err == nil && len(held.Layers) == 1 && held.Layers[0].Digest == layer.Digest {
		if first, err := time.Parse(time.RFC3339, held.Annotations[oci.AnnotationCreated]); err == nil {
			created = first
		}
	}
	when := created.UTC().Format(time.RFC3339)
	config := fmt.Appendf(nil, `{"created":%q,"architecture":"wasm","os":"wasip1","layerDigests":[%q]}`, when, layer.Digest)
	manifest := oci.Manifest{
		MediaType: oci.MediaTypeImageManifest, Config: content.NewDescriptorFromBytes(configType, config), Layers: []oci.Descriptor{layer},
		Annotations: map[string]string{oci.AnnotationCreated: when, oci.AnnotationTitle: name, oci.AnnotationVersion: version},
	}
	manifest.SchemaVersion = 2
	encoded, err := json.Marshal(manifest)
	if err == nil {
		err = r.Repository.Push(ctx, manifest.Config, bytes.NewReader(config))
	}
	if err == nil {
		err = r.Repository.Push(ctx, layer, bytes.NewReader(wasm))
	}
	if err == nil {
		_, err = oras.TagBytes(ctx, r.Repository, manifest.MediaType, encoded, r.tag)
	}
	return r.pinnedTo(digest.FromBytes(encoded)), err
}

func (r *Repository) manifest(ctx context.Context, reference string) (manifest oci.Manifest, text []byte, err error) {
	_, text, err = oras.FetchBytes(ctx, r.Repository, reference, oras.FetchBytesOptions{MaxBytes: maxMetadata})
	if err == nil {
		err = json.Unmarshal(text, &manifest)
	}
	return manifest, text, asTampering(err)
}

func (r *Repository) blob(ctx context.Context, layer oci.Descriptor) ([]byte, error) {
	data, err := content.FetchAll(ctx, r.Blobs(), layer)
	return data, asTampering(err)
}

// asTampering knows oras's checks of a response's headers only by their text.
func asTampering(err error) error {
	if errors.Is(err, content.ErrMismatchedDigest) || errors.Is(err, content.ErrTrailingData) || strings.Contains(fmt.Sprint(err), "mismatch") {
		return refuse(reasonDigest, "the registry sent what does not have the digest that names it: %w", err)
	}
	return err
}

func moduleLayer(manifest []byte) (oci.Descriptor, error) {
	var parsed oci.Manifest
	_ = json.Unmarshal(manifest, &parsed) // what is no manifest has no layer
	layers := slices.DeleteFunc(parsed.Layers, func(l oci.Descriptor) bool { return l.MediaType != layerType && l.MediaType != olderLayerType })
	if len(layers) != 1 || layers[0].Digest.Validate() != nil {
		return oci.Descriptor{}, refuse(reasonInvalid, "it does not have one layer of type %s; stagehost push makes such an artifact", layerType)
	}
	return layers[0], nil
}

// signatures returns those that cosign 3 keeps as referrers, and those that it used to keep under a tag.
func (r *Repository) signatures(ctx context.Context, subject digest.Digest) (found []signature, _ error) {
	holders, err := r.referrers(ctx, subject)
	if refused, is := errors.AsType[*errcode.ErrorResponse](err); is && slices.Contains(noReferrersAPI, refused.StatusCode) && r.SetReferrersCapability(false) == nil {
		holders, err = r.referrers(ctx, subject)
	}
	if err != nil {
		return nil, err
	}
	for _, holder := range slices.Insert(holders[:min(len(holders), maxReferrers)], 0, subject.Algorithm().String()+"-"+subject.Encoded()+".sig") {
		manifest, _, err := r.manifest(ctx, holder)
		if err != nil && !isUnusable(err) {
			return nil, err
		}
		if isAttestation(manifest.Annotations) {
			continue
		}
		for _, layer := range manifest.Layers[max(len(manifest.Layers)-maxSignatures, 0):] {
			isBundle, signed := strings.HasPrefix(layer.MediaType, bundleType), layer.Annotations[annotationSignature]
			if !isBundle && signed == "" || layer.Size > maxMetadata || len(found) >= 2*maxSignatures {
				continue
			}
			switch data, err := r.blob(ctx, layer); {
			case isUnusable(err):
			case err != nil:
				return nil, err
			case isBundle:
				found = append(found, signature{Bundle: data})
			default:
				found = append(found, signature{Payload: data, Base64: signed})
			}
		}
	}
	return found, nil
}

// noReferrersAPI are what registries answer besides the 404 of the specification.
var noReferrersAPI = []int{http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented}

// referrers returns the digests of those that may be signatures. Registries disagree on a bundle's artifact type, so that
// only puts the likely ones first.
func (r *Repository) referrers(ctx context.Context, subject digest.Digest) (digests []string, _ error) {
	err := r.Referrers(ctx, oci.Descriptor{Digest: subject}, "", func(page []oci.Descriptor) error {
		for _, referrer := range page {
			switch {
			case isAttestation(referrer.Annotations):
			case strings.HasPrefix(referrer.ArtifactType, bundleType):
				digests = slices.Insert(digests, 0, referrer.Digest.String())
			default:
				digests = append(digests, referrer.Digest.String())
			}
		}
		return nil
	})
	return digests, err
}

// isAttestation keeps the likes of nightly scans from crowding out a signature.
func isAttestation(annotations map[string]string) bool {
	return cmp.Or(annotations[annotationPredicate], signPredicate) != signPredicate
}

// isUnusable is true of a referrer that must not keep the others from being read.
func isUnusable(err error) bool {
	return errors.Is(err, errdef.ErrNotFound) || errors.Is(err, errdef.ErrSizeExceedsLimit) || ReasonOf(err) == reasonDigest
}
