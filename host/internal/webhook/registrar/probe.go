package registrar

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// An API server on loopback may well be in a container or behind a tunnel, and a firewall may stand in front of a Service.
// A webhook that cannot be called would stop every write of its kind. So the host first has the API server call one
// that matches nothing but a dry run of its own.

const (
	// ProbePath is where the host refuses every request.
	ProbePath = "/probe"
	// ProbeAnswer is the message of that refusal.
	ProbeAnswer = "the host was reached"

	probeName  = "probe.stagehost.dev"
	probeLabel = kube.ReservedPrefix + "probe"
	// probeTime is how long one call may take, and how long the API server has to take up the webhook.
	probeTime = 3 * time.Second
)

// probeResource is one that the host may create anyway.
var probeResource = kube.Resource{Version: "v1", Kind: "Event", Plural: "events", Namespaced: true}

// errNotCalled is a probe that the API server has let through.
var errNotCalled = errors.New("the API server does not call admission webhooks")

// callFailure is the API server's word that it could not call the host.
type callFailure struct{ error }

// probe returns nil if the API server can call the host.
func probe(ctx context.Context, client kube.Client, name string, at admissionregistrationv1.WebhookClientConfig) error {
	picked := map[string]string{probeLabel: rand.Text()}
	ref := refOf(abi.StageValidate, name)
	body, err := json.Marshal(newConfiguration(ref, webhook{
		Name:           probeName,
		ClientConfig:   at,
		ObjectSelector: &metav1.LabelSelector{MatchLabels: picked},
		TimeoutSeconds: new(int32(probeTime / time.Second)),
		Rules: []admissionregistrationv1.RuleWithOperations{{
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
			Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{probeResource.Plural}},
		}},
	}))
	if err != nil {
		return err
	}
	if _, err := client.Apply(ctx, ref, body); err != nil {
		return err
	}
	// One that is left behind matches nothing, and the next probe takes it over.
	defer func() { _, _ = client.Delete(ctx, ref, metav1.Preconditions{}, metav1.DeletePropagationBackground) }()

	event, err := json.Marshal(map[string]any{"metadata": metav1.ObjectMeta{Name: "stagehost-probe", Labels: picked}})
	if err != nil {
		return err
	}
	_ = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, probeTime, true, func(context.Context) (bool, error) {
		_, err = client.DryRun().Create(ctx, probeResource, metav1.NamespaceDefault, event)
		return err != nil && strings.Contains(err.Error(), probeName) || kube.IsRefusal(err) && !apierrors.IsInvalid(err), nil
	})
	switch {
	case err == nil || apierrors.IsInvalid(err):
		return callFailure{errNotCalled}
	case strings.Contains(err.Error(), ProbeAnswer):
		return nil
	case strings.Contains(err.Error(), probeName):
		_, cause, _ := strings.Cut(err.Error(), probeName+`": `)
		return callFailure{errors.New(strings.TrimPrefix(cause, "failed to call webhook: "))}
	}
	return err
}
