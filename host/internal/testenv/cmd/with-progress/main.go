// Command with-progress runs a build, and prints a line every half minute, since go build prints none.
//
// It imports only the standard library, so that it starts before the long part.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: with-progress COMMAND [ARGUMENT...]")
		os.Exit(2)
	}
	go func() {
		began := time.Now()
		for range time.Tick(30 * time.Second) {
			fmt.Fprintln(os.Stderr, "   still building, after", time.Since(began).Round(time.Second))
		}
	}()
	build := exec.CommandContext(context.Background(), os.Args[1], os.Args[2:]...)
	build.Stdout, build.Stderr = os.Stdout, os.Stderr
	if err := build.Run(); err != nil {
		fmt.Fprintln(os.Stderr, os.Args[1]+":", err)
		os.Exit(1)
	}
}
