package kube

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// ReasonNoKindMatch is the reason of the error for a kind that the cluster does not serve.
const ReasonNoKindMatch metav1.StatusReason = "NoKindMatch"

// ReasonOverBudget is the reason of the error for something that the host has no memory to spare for.
const ReasonOverBudget metav1.StatusReason = "OverBudget"

// OverBudget returns the error for something that needs more than its share, of so many bytes.
func OverBudget(what string, share int64, cure string) error {
	const format = "%s would take more than %d MiB, which is its share of the host's memory for caches; %s, or raise --cache-budget"
	return Errorf(ReasonOverBudget, format, what, max(share>>20, 1), cure)
}

// Errorf returns an error that the functions of k8s.io/apimachinery/pkg/api/errors understand.
func Errorf(reason metav1.StatusReason, format string, args ...any) error {
	return &statusError{metav1.Status{Status: metav1.StatusFailure, Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

type statusError struct{ status metav1.Status }

func (e *statusError) Error() string         { return e.status.Message }
func (e *statusError) Status() metav1.Status { return e.status }

// The API server answers 500 to an apply with a field that is unknown or mistyped, and to an object too large for etcd.
var refusedWith500 = regexp.MustCompile(`failed to create typed patch object|request is too large|message larger than max`)

// IsOutage reports whether an error says nothing about the request: the server was unreachable, slow or failing.
func IsOutage(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return err != nil
	}
	switch status.Status().Reason {
	case metav1.StatusReasonServiceUnavailable, metav1.StatusReasonTimeout, metav1.StatusReasonServerTimeout,
		metav1.StatusReasonTooManyRequests, metav1.StatusReasonUnauthorized:
		return true
	default:
		return status.Status().Code >= http.StatusInternalServerError && !refusedWith500.MatchString(status.Status().Message)
	}
}

// IsTransient reports whether the same request may well succeed later.
func IsTransient(err error) bool {
	return IsOutage(err) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// IsRefusal reports whether a request failed for what it asked, and would fail again.
func IsRefusal(err error) bool { return err != nil && !IsTransient(err) }

// IsNoKindMatch reports whether the cluster does not serve a kind.
func IsNoKindMatch(err error) bool { return apierrors.ReasonForError(err) == ReasonNoKindMatch }

// IsFromServer tells the API server's errors from those of [Errorf].
func IsFromServer(err error) bool {
	_, fromServer := err.(*apierrors.StatusError) //nolint:errorlint // a wrapped one has become the host's own verdict
	return fromServer
}

// ConflictRetry is how often a write is tried against an object that keeps changing.
var ConflictRetry = wait.Backoff{Steps: 5}
