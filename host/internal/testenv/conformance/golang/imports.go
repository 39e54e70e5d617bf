package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/metrics"
	"github.com/stagehost/stagehost/sdk/pod"
	"github.com/stagehost/stagehost/sdk/tcp"
)

func callEveryImport(ctx context.Context, g *group) error {
	if g.Object.Spec.Do != "call" || g.Object.Status.Seen != nil {
		return nil
	}
	seen := sdk.Object{}
	if err := errors.Join(callKube(ctx, g, seen), callServices(g, seen), callNetwork(ctx, g, seen)); err != nil {
		return err
	}
	g.Event("Called", "every import")
	metrics.Add(g, "calls_total", 1, metrics.Labels{"of": "all"})
	g.RequeueAfter(time.Hour)
	g.Object.Status.Seen = seen
	return nil
}

func callKube(ctx context.Context, g *group, seen sdk.Object) error {
	ref := abi.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Name: language + "-loose"}
	var patched, got struct{ Data map[string]string }
	var listed []sdk.Metadata
	seen["absent"] = sdk.IsNotFound(g.Kube.Get(ctx, ref, nil))
	err := errors.Join(
		g.Kube.Create(ctx, configMap(ref.Name, "created")),
		g.Kube.Patch(ctx, abi.PatchRequest{ObjectRef: ref, Patch: []byte(`{"data":{"v":"patched"}}`)}, &patched),
		g.Kube.Get(ctx, ref, &got),
		g.Kube.List(ctx, abi.ListRequest{APIVersion: "v1", Kind: "ConfigMap", FieldSelector: "metadata.name=" + ref.Name}, &listed),
	)
	seen["patched"], seen["got"], seen["listed"] = patched.Data["v"], got.Data["v"], len(listed)
	seen["again"] = sdk.ReasonOf(g.Kube.Create(ctx, configMap(ref.Name, "created")))

	gone, deleteErr := g.Kube.Delete(ctx, abi.DeleteRequest{ObjectRef: ref})
	children, childrenErr := g.Kube.Children(ctx)
	discovered, discoverErr := g.Kube.Discover(ctx, "apps/v1", "Deployment")
	seen["gone"], seen["children"], seen["discovered"] = gone, len(children), discovered.Resource

	_, clustersErr := g.Kube.Clusters(ctx, "")
	_, execErr := pod.Exec(ctx, g, abi.ExecRequest{Name: "absent", Command: []string{"true"}})
	seen["clusters"], seen["exec"] = sdk.ReasonOf(clustersErr), sdk.ReasonOf(execErr)
	return errors.Join(err, deleteErr, childrenErr, discoverErr)
}

func callServices(g *group, seen sdk.Object) error {
	var state, cached any
	err := errors.Join(g.State.Set("k", []int{1}), g.Cache.Set("k", "kept", time.Minute))
	_, stateErr := g.State.Get("k", &state)
	_, cacheErr := g.Cache.Get("k", &cached)
	documents, yamlErr := g.Codec.DecodeYAML([]byte("a: 1\n---\nb: é"))
	zipped, gzipErr := g.Codec.Gzip([]byte("zipped"))
	unzipped, gunzipErr := g.Codec.Gunzip(zipped)
	checked, checkErr := g.CEL.Check([]string{"x + 1"}, abi.CELVariable{Name: "x"})
	values, evalErr := g.CEL.Eval([]string{"x + 1"}, abi.CELVariable{Name: "x", Value: []byte("2")})
	if err := errors.Join(err, stateErr, cacheErr, yamlErr, gzipErr, gunzipErr, checkErr, evalErr); err != nil {
		return err
	}
	seen["state"], seen["cache"], seen["yaml"], seen["gzip"] = state, cached, documents, string(unzipped)
	seen["checked"], seen["evaluated"] = checked.Results[0].Variables, values[0].Value
	return nil
}

func callNetwork(ctx context.Context, g *group, seen sdk.Object) error {
	domain := "." + g.Object.Namespace + ".svc"
	request := abi.FetchRequest{Method: "PUT", URL: "http://web" + domain, Headers: map[string][]string{"X-Question": {"why"}}, Body: []byte("é")}
	response, err := g.Fetch(ctx, request)
	if err != nil {
		return err
	}
	seen["fetch"] = []any{response.Status, response.Header("x-answer"), string(response.Body)}

	conn, err := tcp.NewDialer(g).DialContext(ctx, "tcp", "echo"+domain+":6379")
	if err != nil {
		return err
	}
	_, writeErr := conn.Write([]byte("ping"))
	answer, readErr := io.ReadAll(conn)
	seen["tcp"] = string(answer)
	return errors.Join(writeErr, readErr, conn.Close())
}
