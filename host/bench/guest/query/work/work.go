// Package work is what both sides of the postgres benchmark do.
package work

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// Query connects, runs 10 queries, and says how long that took. configure may be nil.
func Query(ctx context.Context, address string, configure func(*pgx.ConnConfig)) (time.Duration, error) {
	began := time.Now()
	config, err := pgx.ParseConfig("postgres://postgres:password@" + address + "/postgres?sslmode=disable")
	if err != nil {
		return 0, err
	}
	if configure != nil {
		configure(config)
	}
	db, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return 0, err
	}
	defer func() { _ = db.Close(ctx) }()
	for i := range 10 {
		var name string
		var sum int
		if err := db.QueryRow(ctx, "SELECT rolname, $1::int + 1 FROM pg_roles WHERE rolsuper", i).Scan(&name, &sum); err != nil || sum != i+1 {
			return 0, fmt.Errorf("query %d gives %d: %w", i, sum, err)
		}
	}
	return time.Since(began), nil
}
