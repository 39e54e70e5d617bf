package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/host/internal/testenv"
)

var (
	// codeBlock has a language, which the name of a file may follow, and the text.
	codeBlock = regexp.MustCompile("(?s)```(\\w[^\n]*)\n(.*?)```")
	exitsWith = regexp.MustCompile(`# exits with (\d)`)
	waitsFor  = regexp.MustCompile(`^(.* &) +# wait for "(.*)"$`)
	times     = regexp.MustCompile(`\d\d:\d\d:\d\d |[\d.]+(µs|ms|s) \|`)
)

// reader does as a page says, in a directory outside the repository.
type reader struct {
	*env
	dir       string
	variables []string
	// dev is the last program that was left running.
	dev *testenv.Process
	// seen is how much of dev's output came before the last edit, and printed what the last command printed.
	seen    int
	printed string
}

func newReader(t *testing.T) *reader {
	t.Parallel()
	r := &reader{env: &env{T: t}, dir: t.TempDir()}
	cluster, err := testenv.ClusterBinary(t.Context())
	r.must(err)
	goCache, err := exec.CommandContext(t.Context(), "go", "env", "GOCACHE").Output()
	r.must(err)
	r.variables = append(os.Environ(), "KUBECONFIG=/nonexistent", "STAGEHOST=", "XDG_CACHE_HOME="+t.TempDir(), "GOCACHE="+strings.TrimSpace(string(goCache)),
		"PATH="+strings.Join([]string{filepath.Dir(shared.host), filepath.Dir(cluster), os.Getenv("STAGEHOST_PEERS"), os.Getenv("PATH")}, ":"))
	return r
}

func (r *reader) page(path string) string { return r.file(testenv.Root(), path) }

// follow saves a page's whole files, runs its commands, makes its edits, and expects its output.
func (r *reader) follow(page string) {
	r.Helper()
	r.slow = true
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		language, file, _ := strings.Cut(block[1], " ")
		switch text := block[2]; {
		case file != "":
			r.save(file, text)
		case language == "sh":
			for line := range strings.Lines(text) {
				r.run(strings.TrimSpace(line))
			}
		case language == "diff":
			r.edit(text)
		case language == "text":
			r.sees(text)
		}
	}
}

func (r *reader) save(name, text string) {
	r.Helper()
	path := filepath.Join(r.dir, name)
	r.must(os.MkdirAll(filepath.Dir(path), 0o700))
	r.must(os.WriteFile(path, []byte(text), 0o600))
}

func (r *reader) running() string {
	if r.dev == nil {
		return ""
	}
	return r.dev.Output()
}

func (r *reader) run(line string) {
	r.Helper()
	if waiting := waitsFor.FindStringSubmatch(line); waiting != nil {
		r.run(waiting[1])
		r.sees(waiting[2])
		return
	}
	cmd := exec.CommandContext(context.WithoutCancel(r.Context()), "sh", "-c", "exec "+strings.TrimSuffix(line, " &"))
	cmd.Dir, cmd.Env = r.dir, r.variables
	switch verb, rest, _ := strings.Cut(line, " "); {
	case verb == "cd":
		r.dir = filepath.Join(r.dir, rest)
	case verb == "export":
		r.variables = append(r.variables, strings.ReplaceAll(rest, "$PWD", r.dir))
	case strings.HasPrefix(line, "stagehost dev") || strings.HasSuffix(line, " &"):
		process, err := testenv.StartCommand(cmd)
		r.dev, r.seen, r.printed = process, 0, ""
		r.must(err)
		r.Cleanup(func() {
			if err := process.Stop(); err != nil || r.Failed() {
				r.Errorf("%s ended with %v, after:\n%s", line, err, process.Output())
			}
		})
	default:
		output, err := cmd.CombinedOutput()
		r.printed = string(output)
		want := "0"
		if stated := exitsWith.FindStringSubmatch(line); stated != nil {
			want = stated[1]
		}
		r.must(unless(strconv.Itoa(cmd.ProcessState.ExitCode()) == want, "%s: %v\n%s", line, err, output))
	}
}

// edit takes hunks of one line of context, or one line removed, and then lines added.
func (r *reader) edit(diff string) {
	r.Helper()
	r.seen = len(r.running())
	for _, hunk := range strings.Split(diff, "--- ")[1:] {
		name, lines, _ := strings.Cut(hunk, "\n")
		var before, after string
		for line := range strings.Lines(lines) {
			if line[0] != '+' {
				before += line[1:]
			}
			if line[0] != '-' {
				after += line[1:]
			}
		}
		text := r.file(r.dir, name)
		r.must(unless(strings.Contains(text, before), "%s does not have %q", name, before))
		r.save(name, strings.Replace(text, before, after, 1))
	}
}

func (r *reader) sees(text string) {
	r.Helper()
	r.until(func() error {
		shown := times.ReplaceAllString(r.printed+r.running()[r.seen:], "")
		err := unless(strings.Contains(shown, times.ReplaceAllString(strings.TrimSuffix(text, "\n"), "")), "%q is not in:\n%s", text, shown)
		if r.dev == nil || r.dev.Exited() {
			r.must(err) // nothing more will come
		}
		return err
	})
}
