package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// nobody runs PostgreSQL for root, which it refuses.
const nobody = 65534

// Postgres is a server on loopback, with superuser postgres.
type Postgres struct {
	Address string

	process *Process
	dir     string
}

// StartPostgres takes the directory of the programs, and a method of authentication such as scram-sha-256.
func StartPostgres(ctx context.Context, programs, method, password string) (_ *Postgres, err error) {
	p := &Postgres{}
	p.dir, err = os.MkdirTemp("", "stagehost-postgres-")
	if err != nil {
		return nil, err
	}
	if err := p.start(ctx, programs, method, password); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

func (p *Postgres) start(ctx context.Context, programs, method, password string) (err error) {
	command := func(ctx context.Context, name string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, filepath.Join(programs, name), append(args, "-D", "data")...)
		cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{}
		if os.Getuid() == 0 {
			cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		}
		return cmd
	}
	if os.Getuid() == 0 {
		if err := os.Chown(p.dir, nobody, nobody); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(p.dir, "password"), []byte(password), 0o644); err != nil {
		return err
	}
	initdb := command(ctx, "initdb", "--username=postgres", "--pwfile=password", "--auth="+method, "--no-sync", "--no-locale", "--encoding=UTF8")
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	p.Address, err = FreeAddress(ctx)
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(p.Address)
	p.process, err = StartCommand(command(context.WithoutCancel(ctx), "postgres", "-h", host, "-p", port, "-k", "", "-F"))
	if err != nil {
		return err
	}
	return Until(ctx, time.Minute, func() error {
		if output := p.process.Output(); !strings.Contains(output, "ready to accept connections") {
			return fmt.Errorf("PostgreSQL is not ready: %s", output)
		}
		return nil
	})
}

// Stop ends the server and its connections, and removes its data.
func (p *Postgres) Stop() {
	if p.process != nil {
		_ = p.process.cmd.Process.Signal(syscall.SIGQUIT) // SIGKILL would leave its shared memory
		<-p.process.done
	}
	_ = os.RemoveAll(p.dir)
}
