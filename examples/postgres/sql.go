package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
	"github.com/stagehost/stagehost/sdk/tcp"
)

// pgx builds its table of types on first use. What init builds, every pass starts with.
func init() { pgtype.NewMap() }

func runSQL(ctx context.Context, g *group) error {
	var server struct{ Status struct{ ReadyReplicas int } }
	if err := g.Kube.Get(ctx, abi.ObjectRef{APIVersion: "apps/v1", Kind: "StatefulSet", Name: g.Object.Name}, &server); err != nil {
		return err
	}
	if server.Status.ReadyReplicas == 0 {
		return sdk.Wait("Starting", "the server is not ready")
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	db, err := connect(ctx, g)
	if err != nil {
		return sdk.Retry("CannotConnect", "%w", err)
	}
	defer func() { _ = db.Close(ctx) }()

	for _, role := range g.Object.Spec.Roles {
		if err := createRole(ctx, g, db, role); err != nil {
			return fmt.Errorf("role %s: %w", role, err)
		}
	}
	for _, database := range g.Object.Spec.Databases {
		const statement = `SELECT format(CASE WHEN EXISTS (SELECT FROM pg_database WHERE datname = $1)
			THEN 'ALTER DATABASE %I OWNER TO %I' ELSE 'CREATE DATABASE %I OWNER %I' END, $1, $2::text)`
		if err := execute(ctx, db, statement, database.Name, database.Owner); err != nil {
			return fmt.Errorf("database %s: %w", database.Name, err)
		}
	}
	// Nothing tells of a change inside the server. Before a failure, this would take the place of its backoff.
	g.RequeueAfter(10 * time.Minute)
	return nil
}

func connect(ctx context.Context, g *group) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig("postgres://" + superuser + "@" + host(g) + ":5432/postgres?sslmode=disable")
	if err != nil {
		return nil, err
	}
	secret, err := superuserLogin(ctx, g)
	if err != nil {
		return nil, err
	}
	config.Password = secret.password()
	dialer := tcp.NewDialer(g)
	config.DialFunc = dialer.DialContext
	config.LookupFunc = dialer.LookupHost
	return pgx.ConnectConfig(ctx, config)
}

// createRole sends a password once. The role's comment says which version of the Secret that came from.
func createRole(ctx context.Context, g *group, db *pgx.Conn, role string) error {
	secret, err := applyLogin(ctx, g, role)
	if err != nil {
		return err
	}
	if secret.password() == "" {
		return sdk.Stop("NoPassword", "Secret %s has no password; set one, or delete the Secret to get a new one", secret.Name)
	}
	wanted := "Secret " + secret.UID + " " + secret.ResourceVersion
	verb, comment := "ALTER", ""
	err = db.QueryRow(ctx, `SELECT coalesce(shobj_description(oid, 'pg_authid'), '') FROM pg_roles WHERE rolname = $1`, role).Scan(&comment)
	if errors.Is(err, pgx.ErrNoRows) {
		verb = "CREATE"
	} else if err != nil || comment == wanted {
		return err
	}
	const statement = `SELECT format('%s ROLE %I LOGIN PASSWORD %L; COMMENT ON ROLE %2$I IS %4$L', $1::text, $2::text, $3::text, $4::text)`
	return execute(ctx, db, statement, verb, role, secret.password(), wanted)
}

// execute runs the statement that a query returns. Such statements take no parameters, so the server quotes their values.
func execute(ctx context.Context, db *pgx.Conn, query string, values ...any) error {
	var statement string
	if err := db.QueryRow(ctx, query, values...).Scan(&statement); err != nil {
		return err
	}
	_, err := db.Exec(ctx, statement)
	return err
}
