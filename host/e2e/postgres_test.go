package e2e

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

func (e *env) passwordIn(secret ref) string {
	e.Helper()
	e.gets(secret)
	password, err := base64.StdEncoding.DecodeString(e.get(secret).Get("data.password").Str)
	e.must(err)
	return string(password)
}

// query returns one value.
func (e *env) query(address, user, password, database, query string) (value string, _ error) {
	e.Helper()
	config, err := pgx.ParseConfig("postgres://" + user + "@" + address + "/" + database + "?sslmode=disable")
	e.must(err)
	config.Password = password
	db, err := pgx.ConnectConfig(e.Context(), config)
	if err != nil {
		return "", err
	}
	defer func() { _ = db.Close(e.Context()) }()
	err = db.QueryRow(e.Context(), query).Scan(&value)
	return value, err
}

func TestPostgresAgainstARealServer(t *testing.T) {
	programs := filepath.Dir(peer(t, "postgres"))
	e := newEnv(t)
	e.slow = true
	// The server takes its password from the Secret, as the Pod would, so it can start only after the host.
	var server atomic.Pointer[testenv.Postgres]
	var open atomic.Int32
	forward := e.listen("shop", &open, func(conn net.Conn) { relay(e.Context(), conn, server.Load()) })
	metricsAt := e.freeAddress()
	e.start(strings.Replace(forward, ":6379=", ":5432=", 1), "--metrics-bind-address="+metricsAt)
	e.write("postgres.wasm", guest(t, testenv.Guest{Package: "examples/postgres", AsProject: true}))
	e.gets(plugin("postgres"), ready, "True")
	e.slow = false

	class := e.create(ref{"storage.k8s.io/v1", "StorageClass", "", e.ns}, obj{"provisioner": "none.test", "allowVolumeExpansion": true})
	shop, set, claim := ref{examples, "Postgres", e.ns, "shop"}, ref{"apps/v1", "StatefulSet", e.ns, "shop"}, ref{"v1", "PersistentVolumeClaim", e.ns, "shop-data"}
	spec := obj{"storageClassName": class.name, "roles": []string{"web_app"}, "databases": []obj{{"name": "orders", "owner": "web_app"}}}
	e.getsRefused(shop, obj{"spec": obj{"databases": spec["databases"]}}, "web_app is not in spec.roles")
	e.create(shop, obj{"spec": spec})
	e.gets(shop, reason, "CannotConnect", "spec.storage", "1Gi")
	password := e.passwordIn(e.secret("shop.postgres"))
	started, err := testenv.StartPostgres(e.Context(), programs, "scram-sha-256", password)
	if errors.Is(err, fs.ErrPermission) {
		t.Skipf("PostgreSQL does not run as root, and user nobody cannot reach it: %v", err)
	}
	e.must(err)
	defer started.Stop()
	server.Store(started)
	e.poke(shop)
	e.settles(shop, ready, "True", "status.address", "shop."+e.ns+".svc:5432")
	logIn := func(password string) error {
		owner, err := e.query(started.Address, "web_app", password, "orders", "SELECT datdba::regrole::text FROM pg_database WHERE datname = 'orders'")
		return unless(owner == "web_app", "the owner is %q: %v", owner, err)
	}
	e.must(logIn(e.passwordIn(e.secret("shop.web-app"))))

	const awkward = `it's"; \ DROP`
	e.patch(e.secret("shop.web-app"), obj{"stringData": obj{"password": awkward}})
	e.until(func() error { return logIn(awkward) })

	before := e.get(set).Get("[metadata.uid,metadata.generation]").Raw
	e.patchStatus(claim, obj{"phase": "Bound", "capacity": obj{"storage": "1Gi"}})
	e.patch(shop, obj{"spec": obj{"storage": "2Gi"}})
	e.gets(claim, "spec.resources.requests.storage", "2Gi")
	e.isRefused(e.tryPatch(shop, obj{"spec": obj{"storage": "1Gi"}}), "a claim cannot shrink")
	if after := e.get(set).Get("[metadata.uid,metadata.generation]").Raw; after != before {
		t.Errorf("the StatefulSet was %s, and is %s", before, after)
	}

	// The next minute comes with no change to anything.
	e.patch(shop, obj{"spec": obj{"backup": obj{"schedule": "* * * * *", "timeZone": "Asia/Kolkata"}}})
	e.slow = true
	e.gets(shop, "status.lastBackup", "~T")
	e.slow = false
	if _, text := e.fetch("http://" + metricsAt + "/metrics"); !strings.Contains(text, `postgres_backup_age_seconds{name="shop"`) {
		t.Errorf("the metrics are:\n%s", text)
	}

	e.delete(shop)
	e.goes(shop, set)
	e.has(claim, "metadata.deletionTimestamp", "")
	spec["storage"], spec["deletionPolicy"] = "2Gi", "Delete"
	e.settles(e.create(shop, obj{"spec": spec}), ready, "True")
	if again := e.passwordIn(e.secret("shop.postgres")); again != password {
		t.Error("the password has changed")
	}
	e.delete(shop)
	e.goes(shop, e.secret("shop.postgres"), e.secret("shop.web-app"))
	e.until(func() error {
		left := e.get(claim)
		return unless(!left.Exists() || left.Get("metadata.deletionTimestamp").Exists(), "the claim is not deleted")
	})
	e.until(func() error { return unless(open.Load() == 0, "the host holds %d connections", open.Load()) })
}

// relay is the Service in front of a server that may not have started.
func relay(ctx context.Context, conn net.Conn, server *testenv.Postgres) {
	defer func() { _ = conn.Close() }()
	if server == nil {
		return
	}
	backend, err := (&net.Dialer{}).DialContext(ctx, "tcp", server.Address)
	if err != nil {
		return
	}
	defer func() { _ = backend.Close() }()
	go func() { _, _ = io.Copy(conn, backend) }()
	_, _ = io.Copy(backend, conn)
}
