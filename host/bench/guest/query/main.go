// Command query times a visit to the PostgreSQL server that a Bundle's spec names.
package main

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/bench/guest/query/work"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/tcp"
)

type bundle struct {
	sdk.Metadata
	Spec struct {
		Value string `json:"value"`
	} `json:"spec"`
	Status struct {
		Build string `json:"build,omitempty"`
	} `json:"status"`
}

func init() {
	pgtype.NewMap() // as in the postgres example
	sdk.Register(sdk.Plugin{Name: "query", Permissions: abi.Permissions{TCP: []abi.TCPRule{{Address: "*.{namespace}.svc:5432"}}}},
		sdk.Provider[*bundle]{
			APIVersion: "bench.stagehost.dev/v1", Kind: "Bundle00", OwnsStatus: new(true),
			ReconcileNormal: sdk.Phases(sdk.Named("query", query)),
		})
}

func main() {}

func query(ctx context.Context, g *sdk.Group[*bundle]) error {
	if g.Object.Status.Build != "" {
		return nil
	}
	dialer := tcp.NewDialer(g)
	took, err := work.Query(ctx, g.Object.Spec.Value, func(config *pgx.ConnConfig) {
		config.DialFunc, config.LookupFunc = dialer.DialContext, dialer.LookupHost
	})
	if err == nil {
		g.Object.Status.Build = took.String()
	}
	return err
}
