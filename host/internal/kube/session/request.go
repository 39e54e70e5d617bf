package session

import (
	"context"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// Write sends an imported operator's write, and journals it. The object is nil unless the answer is the whole of one that is stored.
func (s *Session) Write(ctx context.Context, request kube.Request, most int64) (answer []byte, object *kube.Object, _ error) {
	if err := s.CheckWrite(); err != nil {
		return nil, nil, err
	}
	answer, err := s.client.Send(ctx, request, most)
	if err != nil || request.IsDryRun() {
		return answer, nil, err
	}
	ref, kind := request.Ref, gjson.GetBytes(answer, "kind").Str
	if request.Deletes() {
		s.note(Deleted, request.DeletedRef(), nil)
		return answer, nil, nil
	}
	if request.Subresource != "" && request.Subresource != "status" || kind == "PartialObjectMetadata" || kind == "Status" {
		ref.Resource.Kind = kind
		s.note(Changed, ref, &kube.Object{Body: answer})
		return answer, nil, nil
	}
	verb := Changed
	if request.Method == http.MethodPost {
		verb = Created
	}
	object, err = kube.ParseObject(ref.Resource, answer)
	if err != nil {
		return nil, nil, err
	}
	s.wrote(verb, ref.Resource, object, anyonesVersion)
	return answer, object, nil
}
