package testenv

import (
	"context"
	"fmt"
	"math"
	"os"
	"runtime"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Until polls until check returns nil, and otherwise returns its last error. The timeout runs more slowly while the
// machine is overloaded, so that a short one can serve both a single test and a whole suite.
func Until(ctx context.Context, timeout time.Duration, check func() error) error {
	return Poll(ctx, timeout, 50*time.Millisecond, check)
}

// Poll is [Until] with a choice of the longest pause between two checks.
func Poll(ctx context.Context, timeout, longestPause time.Duration, check func() error) error {
	pause := wait.Backoff{Duration: 2 * time.Millisecond, Factor: 2, Steps: math.MaxInt, Cap: longestPause}.DelayFunc()
	for {
		began := time.Now()
		err := check()
		if err == nil || timeout <= 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause()):
		}
		timeout -= time.Duration(float64(time.Since(began)) / overload())
	}
}

// overload is how many threads wait for each core, and at least 1.
func overload() float64 {
	var averages [3]float64
	var runnable float64
	text, _ := os.ReadFile("/proc/loadavg") // which only Linux has
	_, _ = fmt.Sscanf(string(text), "%f %f %f %f/", &averages[0], &averages[1], &averages[2], &runnable)
	return max(1, runnable/float64(runtime.GOMAXPROCS(0)))
}
