package main

import "github.com/stagehost/stagehost/sdk"

const apiVersionV1 = "examples.stagehost.dev/v1"

// WebsiteV1 has the server's settings directly in its spec.
type WebsiteV1 struct {
	sdk.Metadata
	Spec struct {
		HTML     string `json:"html"`
		Image    string `json:"image"`
		Replicas int    `json:"replicas"`
	} `json:"spec"`
	Status status `json:"status"`
}

func fromV1(from *WebsiteV1, to *Website) error {
	to.Spec.HTML = from.Spec.HTML
	to.Spec.Server.Image = from.Spec.Image
	to.Spec.Server.Replicas = from.Spec.Replicas
	to.Status = from.Status
	return nil
}

func toV1(from *Website, to *WebsiteV1) error {
	to.Spec.HTML = from.Spec.HTML
	to.Spec.Image = from.Spec.Server.Image
	to.Spec.Replicas = from.Spec.Server.Replicas
	to.Status = from.Status
	return nil
}
