package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stagehost/stagehost/host/internal/testenv/wasm"
)

// killCompiler waits for a child of this process that compiles into dir, and kills it as the kernel would.
func killCompiler(ctx context.Context, dir string) bool {
	for ctx.Err() == nil {
		lists, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range lists {
			if command, _ := os.ReadFile(path); strings.HasPrefix(string(command), compilerName+"\x00"+dir) {
				pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
				return err == nil && syscall.Kill(pid, syscall.SIGKILL) == nil
			}
		}
		time.Sleep(time.Millisecond)
	}
	return false
}

func TestAModuleIsCompiledAgainAfterItsCompilerIsKilled(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	killed := make(chan bool)
	go func() { killed <- killCompiler(ctx, dir) }()
	// The second compiler gets as far as the cap, which takes long enough for the first to be caught.
	_, err := newEngine(t, Options{CacheDir: dir, CompileMemory: 256 << 20}).Load(t.Context(), wasm.CostlyToCompile(20_000).Bytes(), testLimits)
	cancel()
	if wasKilled := <-killed; !wasKilled || err == nil || !strings.Contains(err.Error(), "more than 256Mi of memory") {
		t.Errorf("killed: %t, and then %v", wasKilled, err)
	}
}
