package importer

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/offline"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/source"
)

// config is what the operator's manifests say.
type config struct {
	crds     [][]byte
	rules    []abi.KubeRule
	webhooks []wire.Webhook
}

func readConfig(options Options) (*config, error) {
	c := &config{}
	var err error
	c.crds, err = options.read("--crds", options.CRDs, "config/crd/bases", "CustomResourceDefinition")
	if err != nil {
		return nil, err
	}

	roles, err := options.read("--rbac", options.RBAC, "config/rbac/role.yaml", "ClusterRole", "Role")
	if err == nil && len(roles) == 0 {
		err = fmt.Errorf("%s has no config/rbac/role.yaml; run make manifests there, or name the operator's roles with --rbac", options.Dir)
	}
	if err != nil {
		return nil, err
	}
	for _, text := range roles {
		var role rbacv1.Role // a ClusterRole has the same fields
		if err := json.Unmarshal(text, &role); err != nil {
			return nil, fmt.Errorf("--rbac: %w", err)
		}
		rules, unchecked, err := rulesOf(role)
		if err != nil {
			return nil, err
		}
		for _, what := range unchecked {
			options.Note("Note: no grant stands for %s of %s %s. The API server goes by the host's role, or by the Plugin's spec.serviceAccount.", what, role.Kind, role.Name)
		}
		c.rules = append(c.rules, rules...)
	}

	configurations, err := options.read("--webhooks", options.Webhooks, "config/webhook/manifests.yaml", mutatingKind, "ValidatingWebhookConfiguration")
	if err != nil {
		return nil, err
	}
	for _, text := range configurations {
		var configuration admissionregistrationv1.MutatingWebhookConfiguration // a validating one has fewer fields
		if err := json.Unmarshal(text, &configuration); err != nil {
			return nil, fmt.Errorf("--webhooks: %w", err)
		}
		c.webhooks = append(c.webhooks, webhooksOf(configuration)...)
	}
	return c, nil
}

// read returns the objects of some kinds. A path that was given must hold one, and the default need not exist.
func (o Options) read(flag string, given []string, fallback string, kinds ...string) (found [][]byte, _ error) {
	if len(given) == 0 {
		found, err := readObjects(o.resolve(fallback), kinds)
		if errors.Is(err, os.ErrNotExist) {
			return nil, nil
		}
		return found, err
	}
	for _, path := range given {
		objects, err := readObjects(o.resolve(path), kinds)
		if err == nil && len(objects) == 0 {
			err = fmt.Errorf("%s holds no %s", o.resolve(path), kinds[0])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		found = append(found, objects...)
	}
	return found, nil
}

func readObjects(path string, kinds []string) (found [][]byte, _ error) {
	files := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		files = nil
		for _, entry := range entries {
			if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		objects, err := source.Objects(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; if it is a template, render it first", file, err)
		}
		for _, object := range objects {
			if slices.Contains(kinds, gjson.GetBytes(object.JSON, "kind").Str) {
				found = append(found, object.JSON)
			}
		}
	}
	return found, nil
}

// groups are the API groups that the operator may make requests to, or is asked about.
func (c *config) groups() (groups []string) {
	for _, rule := range c.rules {
		groups = append(groups, rule.APIGroups...)
	}
	for _, hook := range c.webhooks {
		groups = append(groups, hook.Group)
	}
	return groups
}

func (c *config) launch(options Options) (launch wire.Launch, err error) {
	launch = wire.Launch{Name: options.Name, Version: options.Version, Webhooks: c.webhooks, KeepsMemory: options.KeepsMemory, Accepted: options.Accepted}
	permissions := abi.Permissions{Kube: c.rules}
	for _, origin := range options.Origins {
		permissions.HTTP = append(permissions.HTTP, abi.HTTPRule{Origin: origin})
	}
	launch.Permissions, err = json.Marshal(permissions)
	if err != nil {
		return launch, err
	}
	for _, text := range c.crds {
		var definition apiextensionsv1.CustomResourceDefinition
		if err := json.Unmarshal(text, &definition); err != nil {
			return launch, fmt.Errorf("--crds: %w", err)
		}
		launch.CRDs = append(launch.CRDs, string(text))
		spec := definition.Spec
		for _, version := range spec.Versions {
			launch.Kinds = append(launch.Kinds, wire.Kind{
				Group: spec.Group, Version: version.Name, Kind: spec.Names.Kind, Plural: spec.Names.Plural,
				Namespaced: spec.Scope == apiextensionsv1.NamespaceScoped, Shipped: true,
			})
		}
	}
	for _, kind := range offline.BuiltInKinds() {
		launch.Kinds = append(launch.Kinds, wire.Kind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Plural: kind.Plural, Namespaced: kind.Namespaced})
	}
	return launch, nil
}
