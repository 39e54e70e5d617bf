package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

// imported runs the throughput benchmark's native controller as it is, and as a plugin.
func (b *bench) imported() {
	file := filepath.Join(b.dir, "native.wasm")
	command := exec.CommandContext(b.ctx, b.host, "import", testenv.Root(), "-o", file, "--cache-dir", filepath.Join(b.dir, "cache"),
		"--name", "native", "--main", "host/bench/native", "--rbac", "host/bench/native/role.yaml", "--", fmt.Sprint("--workers=", fewWorkers))
	if output, err := command.CombinedOutput(); err != nil {
		must(fmt.Errorf("%s%w", output, err))
	}
	module := get(os.ReadFile(file))
	line("the module", "%.1f MB", float64(len(module))/1e6)

	plugin := &side{name: "imported", start: func(w *world) *testenv.Process {
		w.drop("native.wasm", module)
		return w.startHost("Imported controller is running")
	}}
	native := &side{name: "native", start: func(w *world) *testenv.Process { return w.startNative() }}
	for range 3 {
		plugin.run(b, fewWorkers)
		native.run(b, fewWorkers)
	}
	for _, s := range []*side{plugin, native} {
		line(s.name, "%s; CPU %s; the cluster's CPU %s; %.0f MiB resident", s.create, s.cpu, s.serverCPU, s.residentMiB)
	}
	slower := plugin.create.over(native.create)
	target("at most 2x", slower <= 2, "%.2fx", slower)
}
