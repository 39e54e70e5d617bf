package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/stagehost/stagehost/host/internal/project"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

func (b *bench) dev() {
	inGo := b.startDev(project.Go, "main.go", "types.go")
	defer inGo.close()
	// Each save has code that no cache has seen, and that changes the ConfigMap.
	editPhase := func(n int) {
		inGo.insert("main.go", "g.Object.Spec.Message}", fmt.Sprintf(`strings.Repeat("x", %d+len(g.Object.Name)%%%d) + `, n, time.Now().Nanosecond()+100))
	}
	editTypes := func(n int) {
		inGo.insert("types.go", "\t// Message is", fmt.Sprintf("\tField%[1]d string `json:\"field%[1]d,omitempty\"`\n", n))
		editPhase(n)
	}
	sides := []func() time.Duration{inGo.timed(editPhase), inGo.timed(editTypes)}
	if b.canBuild(project.TypeScript) {
		inTypeScript := b.startDev(project.TypeScript, "src/main.ts")
		defer inTypeScript.close()
		sides = append(sides, inTypeScript.timed(func(n int) {
			inTypeScript.insert("src/main.ts", "object.spec.message }", fmt.Sprintf(`"x".repeat(%d) + `, n))
		}))
	}

	results := alternate(5, sides...)
	line("a phase saved to new code serving", "%s", results[0])
	line("the same with a new field in the CRD", "%s", results[1])
	target("under 3 s", results[0].median() < 3*time.Second, "%s", results[0].median().Round(10*time.Millisecond))
	if len(results) > 2 {
		line("the first in typescript", "%s", results[2])
		target("at most a third", results[2].over(results[0]) <= 1.0/3, "%.2fx", results[2].over(results[0]))
	}
}

// author has a new project under stagehost dev, on a cluster of its own.
type author struct {
	*world
	project  string
	process  *testenv.Process
	original map[string][]byte
	saves    int
}

func (b *bench) startDev(language project.Language, editedFiles ...string) *author {
	w := b.newWorld(false)
	a := &author{world: w, project: filepath.Join(w.plugins, "greeter"), original: map[string][]byte{}}
	get(exec.CommandContext(b.ctx, b.host, "new", a.project, "--language", string(language)).Output())
	for _, file := range editedFiles {
		a.original[file] = get(os.ReadFile(filepath.Join(a.project, file)))
	}
	a.process = get(testenv.Start(b.host, "dev", a.project,
		"--kubeconfig", w.cluster.Kubeconfig, "--apply", filepath.Join(a.project, "sample.yaml"), "--cache-dir", filepath.Join(w.dir, "cache")))
	w.running = append(w.running, a.process)
	w.untilPrinted(a.process, "create ConfigMap sample", 1)
	return a
}

func (a *author) insert(file, before, added string) {
	must(os.WriteFile(filepath.Join(a.project, file), bytes.Replace(a.original[file], []byte(before), []byte(added+before), 1), 0o600))
}

// timed gives an edit the number of the save.
func (a *author) timed(edit func(n int)) func() time.Duration {
	return func() time.Duration {
		time.Sleep(3 * time.Second) // as for a person, the last save's work is over
		a.saves++
		began := time.Now()
		edit(a.saves)
		a.untilPrinted(a.process, "change ConfigMap sample", a.saves)
		return time.Since(began)
	}
}
