package hostcall

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/internal/codec"
)

// The guest's clock stops during a host call, so codecs are bounded by the bytes that go in and come out.

func (p *Phase) codecRoom() int64 { return p.plugin.Limits.Codec - p.usage.coded }

// spendCodec charges for bytes, and gives an error of the codec its reason.
func (p *Phase) spendCodec(bytes int, err error) error {
	p.usage.coded += int64(bytes)
	if p.codecRoom() < 0 || errors.Is(err, codec.ErrTooLarge) {
		return sandbox.OverLimit("codec", sandbox.Size(p.plugin.Limits.Codec))
	}
	if err != nil {
		return &abi.Error{Reason: abi.ReasonInvalid, Message: err.Error()}
	}
	return nil
}

func (p *Phase) yamlDecode(_ context.Context, request abi.Bytes) (json.RawMessage, error) {
	if err := p.spendCodec(len(request.Data), nil); err != nil {
		return nil, err
	}
	documents, err := codec.DecodeYAML(request.Data, p.codecRoom())
	result := append(joinArray(`{"documents":`, documents), '}')
	return result, p.spendCodec(len(result), err)
}

func (p *Phase) gzipDecode(_ context.Context, request abi.Bytes) (json.RawMessage, error) {
	if err := p.spendCodec(len(request.Data), nil); err != nil {
		return nil, err
	}
	data, err := codec.Gunzip(request.Data, p.codecRoom())
	if err := p.spendCodec(len(data), err); err != nil {
		return nil, err
	}
	return json.Marshal(abi.Bytes{Data: data})
}

func (p *Phase) gzipEncode(_ context.Context, request abi.Bytes) (json.RawMessage, error) {
	if err := p.spendCodec(len(request.Data), nil); err != nil {
		return nil, err
	}
	return json.Marshal(abi.Bytes{Data: codec.Gzip(request.Data)})
}
