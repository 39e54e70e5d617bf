package main

import (
	"context"
	"fmt"
)

func host(g *group) string  { return g.Object.Name + "." + g.Object.Namespace + ".svc" }
func image(g *group) string { return fmt.Sprint("postgres:", g.Object.Spec.Version) }

// passwordVariable gives a container the superuser's password.
func passwordVariable(g *group, name string) o {
	return o{"name": name, "valueFrom": o{"secretKeyRef": o{"name": secretName(g, superuser), "key": "password"}}}
}

func applyServer(ctx context.Context, g *group) error {
	if _, err := superuserLogin(ctx, g); err != nil { // before there is a claim
		return err
	}
	volume, err := applyClaim(ctx, g, "data")
	if err != nil {
		return err
	}
	name := g.Object.Name
	labels := o{"app.kubernetes.io/name": "postgres", "app.kubernetes.io/instance": name}
	ports := []o{{"name": "postgres", "port": 5432}}
	container := o{
		"name": "postgres", "image": image(g),
		"env":            []o{passwordVariable(g, "POSTGRES_PASSWORD"), {"name": "PGDATA", "value": "/data/postgres"}},
		"volumeMounts":   []o{{"name": "data", "mountPath": "/data"}},
		"readinessProbe": o{"exec": o{"command": []string{"pg_isready", "--host", "127.0.0.1"}}},
	}
	g.Object.Status.Address = host(g) + ":5432"
	return g.Kube.Apply(ctx,
		o{"apiVersion": "v1", "kind": "Service", "metadata": o{"name": name}, "spec": o{"selector": labels, "ports": ports}},
		o{"apiVersion": "v1", "kind": "Service", "metadata": o{"name": name + "-pods"}, "spec": o{"selector": labels, "ports": ports, "clusterIP": "None"}},
		o{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": o{"name": name}, "spec": o{
			"serviceName": name + "-pods", "replicas": 1, "selector": o{"matchLabels": labels},
			"template": o{"metadata": o{"labels": labels}, "spec": o{"containers": []o{container}, "volumes": []o{volume}}},
		}},
	)
}
