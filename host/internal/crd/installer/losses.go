package installer

import (
	"context"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
)

// maxNamedLosses keeps an annotation or a message within bounds.
const maxNamedLosses = 20

// Losses reads every object of a CRD from the API server as the host, and returns what they would lose by the next spec. inUse is
// as for [crd.NewCheck].
func Losses(ctx context.Context, s *session.Session, stored *apiextensionsv1.CustomResourceDefinition, next crd.Spec, inUse []string) ([]crd.Loss, error) {
	check, err := crd.NewCheck(stored, next, inUse)
	if err != nil {
		return nil, err
	}
	err = eachObject(ctx, s, stored.Spec, func(object map[string]any) error {
		check.Add(object)
		return nil
	})
	return check.Losses(), err
}

// eachObject reads a CRD's objects in its storage version. It visits no more after the first failure.
func eachObject(ctx context.Context, s *session.Session, spec crd.Spec, visit func(map[string]any) error) error {
	resource, err := s.ResolveAnyVersion(ctx, spec.Group+"/"+crd.StorageVersion(spec), spec.Names.Kind)
	if err != nil {
		return err
	}
	_, err = s.As(kube.Host).Client().Each(ctx, kube.Collection{Resource: resource}, func(o *kube.Object) error {
		var object map[string]any
		if err := utiljson.Unmarshal(o.Body, &object); err != nil {
			return err
		}
		return visit(object)
	})
	return err
}

// DescribeLosses returns a line for each of the first few.
func DescribeLosses(losses []crd.Loss) (lines []string) {
	for _, loss := range losses[:min(len(losses), maxNamedLosses)] {
		lines = append(lines, loss.String())
	}
	if more := len(losses) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("do the like to %d more fields", more))
	}
	return lines
}
