package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

// residentMiB is a process's resident set.
func (b *bench) residentMiB(process *testenv.Process) float64 {
	if status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID())); err == nil {
		_, after, _ := strings.Cut(string(status), "VmRSS:")
		return get(strconv.ParseFloat(strings.Fields(after)[0], 64)) / 1024
	}
	out := get(exec.CommandContext(b.ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(process.PID())).Output())
	return get(strconv.ParseFloat(strings.TrimSpace(string(out)), 64)) / 1024
}

// cpuSoFar is the processor time that a running process has used.
func (b *bench) cpuSoFar(process *testenv.Process) time.Duration {
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.PID())); err == nil {
		const user, system, tick = 13, 14, 10 * time.Millisecond
		fields := strings.Fields(string(stat))
		return time.Duration(get(strconv.Atoi(fields[user]))+get(strconv.Atoi(fields[system]))) * tick
	}
	out := get(exec.CommandContext(b.ctx, "ps", "-o", "time=", "-p", strconv.Itoa(process.PID())).Output())
	return get(time.ParseDuration(strings.Replace(strings.TrimSpace(string(out)), ":", "m", 1) + "s"))
}

// cpuOf returns the processor time that a process uses for some work, up to when it has gone quiet.
func (b *bench) cpuOf(process *testenv.Process, work func()) time.Duration {
	before := b.cpuWhenQuiet(process)
	work()
	return b.cpuWhenQuiet(process) - before
}

func (b *bench) cpuWhenQuiet(process *testenv.Process) time.Duration {
	for {
		before := b.cpuSoFar(process)
		time.Sleep(300 * time.Millisecond)
		if after := b.cpuSoFar(process); after-before <= 10*time.Millisecond {
			return after
		}
	}
}
