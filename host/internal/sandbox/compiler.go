package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"time"
)

// wazero cannot be stopped within a function, and one small function can cost it gigabytes. So each module is compiled
// by a process of its own, which is this same program under another name. It leaves the code in wazero's cache directory.

const (
	compilerName   = "stagehost-compiler"
	compileTimeout = 5 * time.Minute
	// maxCompileWorkers keeps the memory that a module needs from growing with the machine's cores.
	maxCompileWorkers = 4

	exitSignaled   = -1
	exitFailed     = 1
	exitOverMemory = 3
	exitDiskFailed = 4
)

var errKilled = errors.New("the compiler was killed")

// killedDelays are the pauses before a compiler that was killed runs again. That is no fault of the module's.
var killedDelays = []time.Duration{time.Second, 10 * time.Second, time.Minute}

// init works in any program that embeds the host, with no help from its main.
func init() {
	if len(os.Args) != 4 || os.Args[0] != compilerName {
		return
	}
	err := beCompiler(os.Args[1], os.Args[2], os.Args[3])
	if err == nil {
		os.Exit(0)
	}
	fmt.Fprint(os.Stderr, err)
	if errors.As(err, new(*fs.PathError)) {
		os.Exit(exitDiskFailed)
	}
	os.Exit(exitFailed)
}

// runCompiler compiles into dir, with at most so many bytes of memory. It ends the process when ctx does.
func runCompiler(ctx context.Context, wasm []byte, dir string, memory int64) error {
	ctx, cancel := context.WithTimeoutCause(ctx, compileTimeout, fmt.Errorf("it was still compiling after %s", compileTimeout))
	defer cancel()
	program, err := ownProgram()
	if err != nil {
		return fmt.Errorf("the host cannot find its own program, which is its compiler: %s", err.Error())
	}
	cmd := exec.CommandContext(ctx, program)
	cmd.Args = []string{compilerName, dir, strconv.Itoa(len(wasm)), strconv.FormatInt(memory, 10)}
	var stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stderr, &stderr // with no Stdout it would need /dev/null
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("the host cannot start its compiler: %s", err.Error()) // not wrapped, since it is no fault of the disk cache
	}
	_, _ = stdin.Write(wasm) // if that fails, the exit says why
	err = cmd.Wait()

	message, _, _ := strings.Cut(stderr.String(), "\n\ngoroutine ")
	switch code := cmd.ProcessState.ExitCode(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case code == exitOverMemory:
		return fmt.Errorf("compiling it takes more than %s of memory; split its largest functions, or raise the host's --compile-memory", Size(memory))
	case code == exitDiskFailed:
		return &fs.PathError{Op: "compiling into", Path: dir, Err: errors.New(message)}
	case code == exitFailed:
		return errors.New(message)
	case code == exitSignaled:
		return fmt.Errorf("%w (%s), as when the container has no memory left; raise its limit, or lower --compile-concurrency", errKilled, err.Error())
	}
	return fmt.Errorf("the compiler failed (%w): %.500s", err, message)
}

func ownProgram() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil // which stays this version though the file is replaced
	}
	return os.Executable()
}

// beCompiler is all that the compiler's process does.
func beCompiler(dir, sizeText, memoryText string) error {
	size, sizeErr := strconv.Atoi(sizeText)
	memory, memoryErr := strconv.ParseInt(memoryText, 10, 64)
	if err := errors.Join(sizeErr, memoryErr); err != nil {
		return err
	}
	runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0))) // so that the watch on memory always runs
	debug.SetGCPercent(200)
	debug.SetMemoryLimit(memory / 4 * 3) // so that garbage does not count
	go exitAbove(uint64(memory))

	wasm := make([]byte, size)
	if _, err := io.ReadFull(os.Stdin, wasm); err != nil {
		return errors.New("the compiler did not get the whole module")
	}
	go func() { // the host keeps the pipe open for as long as it lives
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(exitFailed)
	}()
	_, err := compile(context.Background(), wasm, nil, dir)
	return err
}

// exitAbove sees an allocation as soon as it is made, before its pages are touched.
func exitAbove(limit uint64) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range time.Tick(5 * time.Millisecond) {
		metrics.Read(samples)
		if samples[0].Value.Uint64()-samples[1].Value.Uint64() > limit {
			os.Exit(exitOverMemory)
		}
	}
}
