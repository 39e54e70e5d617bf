// Command website-tls extends the website example, without a change to it: it puts an Ingress with TLS in front
// of each Website that is annotated with a host name.
package main

import (
	"context"
	"fmt"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
)

const hostAnnotation = "examples.stagehost.dev/tls-host"

// website holds just the fields that this plugin uses.
type website struct {
	sdk.Metadata
	Status struct {
		URL string `json:"url,omitempty"`
	} `json:"status"`
}

type config struct {
	// ClusterIssuer is the cert-manager issuer of the certificates.
	ClusterIssuer string `json:"clusterIssuer"`
}

func init() {
	const group, kind = "examples.stagehost.dev", "Website"
	sdk.Register(sdk.Plugin{
		Name: "website-tls", Version: "1.0.0",
		Permissions: abi.Permissions{Kube: []abi.KubeRule{
			{APIGroups: []string{"networking.k8s.io"}, Resources: []string{"ingresses"}, Verbs: []string{"apply"}},
		}},
	},
		sdk.Extension[*website]{Group: group, Kind: kind, Stage: abi.StageNormal, After: "apply", Phase: sdk.Named("ingress", ingress)},
		sdk.Extension[*website]{Group: group, Kind: kind, Stage: abi.StageNormal, Replace: "publish", Phase: sdk.Named("publish-https", publish)},
	)
}

func main() {}

func ingress(ctx context.Context, g *sdk.Group[*website]) error {
	type o = sdk.Object
	name, host := g.Object.Name, g.Object.Annotations[hostAnnotation]
	if host == "" {
		return nil // an Ingress from before is pruned
	}
	settings := config{ClusterIssuer: "letsencrypt"}
	if err := g.Config(&settings); err != nil {
		return err
	}
	backend := o{"service": o{"name": name, "port": o{"name": "http"}}}
	return g.Kube.Apply(ctx, o{
		"apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
		"metadata": o{"name": name, "annotations": o{"cert-manager.io/cluster-issuer": settings.ClusterIssuer}},
		"spec": o{
			"tls":   []o{{"hosts": []string{host}, "secretName": name + "-tls"}},
			"rules": []o{{"host": host, "http": o{"paths": []o{{"path": "/", "pathType": "Prefix", "backend": backend}}}}},
		},
	})
}

func publish(_ context.Context, g *sdk.Group[*website]) error {
	site := g.Object
	site.Status.URL = fmt.Sprintf("http://%s.%s.svc", site.Name, site.Namespace)
	if host := site.Annotations[hostAnnotation]; host != "" {
		site.Status.URL = "https://" + host
	}
	return nil
}
