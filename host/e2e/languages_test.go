package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stagehost/stagehost/host/internal/project"
	"github.com/stagehost/stagehost/host/internal/testenv"
)

func TestOnePipelineRunsThreeLanguages(t *testing.T) {
	needs(t, project.TypeScript)
	needs(t, project.Rust)
	e := newOfflineEnv(t)
	for _, example := range []string{"website", "website-sitemap", "website-budget"} {
		e.write(example+".wasm", guest(t, testenv.Guest{Package: "examples/" + example}))
	}
	sample := filepath.Join(testenv.Root(), "examples", "website-sitemap", "sample.yaml")
	e.cli(0, "render", "--plugins", e.dir, "-o", "json", sample).gives(
		`items.#(kind=="ConfigMap").data.@keys`, `["index.html","robots.txt","sitemap.txt"]`,
		`items.#(kind=="PodDisruptionBudget").spec.maxUnavailable`, "1")
}

func TestAProjectInAnotherLanguage(t *testing.T) {
	t.Parallel()
	for language, c := range map[project.Language]struct{ test, mistake, complaint, crash, place, replayed string }{
		project.TypeScript: {
			test:    "npm test",
			mistake: "--- src/main.ts\n import * as z from \"zod\";\n+import \"node:fs\";\n", complaint: "A plugin has none of Node.js's own modules",
			crash: "--- src/main.ts\n-import \"node:fs\";\n--- src/main.ts\n   object.status.configMap = object.metadata.name;\n+  object.absent.field = 1;\n",
			place: "(at src/main.ts:30)", replayed: "as recorded, with the same stack",
		},
		project.Rust: {
			test:    "cargo test --lib",
			mistake: "--- src/lib.rs\n stagehost::register!(plugin);\n+mistake!();\n", complaint: "cannot find macro `mistake`",
			crash: "--- src/lib.rs\n-mistake!();\n--- src/lib.rs\n fn apply(cx: &mut Context<Object>) -> Result {\n+    assert!(cx.object.spec.message.is_empty());\n",
			place: "(at src/lib.rs:48)", replayed: "as recorded",
		},
	} {
		t.Run(string(language), func(t *testing.T) {
			needs(t, language)
			r := newReader(t)
			r.slow = true
			r.variables = append(r.variables, "CARGO_TARGET_DIR="+filepath.Join(testenv.Root(), "bin", "cargo")) // which has serde built
			// Optimising would take most of this test's time, and the examples are built with it.
			r.variables = append(r.variables, "CARGO_PROFILE_RELEASE_LTO=off", "CARGO_PROFILE_RELEASE_OPT_LEVEL=0")
			r.run("stagehost new greeter --language " + string(language))
			r.run("cd greeter")
			r.run("stagehost build . -o ../plugins/")
			r.run(c.test)
			r.run("stagehost render --plugins ../plugins sample.yaml")
			r.must(unless(strings.Contains(r.printed, "configMap: sample"), "render printed %s", r.printed))

			r.run("stagehost dev .")
			r.sees("create ConfigMap sample")
			r.edit(c.mistake)
			r.sees(c.complaint)
			r.edit(c.crash)
			r.sees(c.place)
			r.sees(".stagehost/recordings/")
			recordings, _ := filepath.Glob(filepath.Join(r.dir, ".stagehost", "recordings", "*.zip"))
			r.run("stagehost replay " + recordings[0] + " # exits with 1")
			r.must(unless(strings.Contains(r.printed, c.replayed) && strings.Contains(r.printed, c.place), "replay printed %s", r.printed))

			r.must(r.dev.Stop())
			for name, text := range snippets(r.page("docs/" + string(language) + ".md")) {
				r.save(name, text)
			}
			r.run("stagehost build . -o ../from-the-page.wasm")
			r.run("stagehost render --plugins ../from-the-page.wasm sample.yaml")
			r.must(unless(strings.Contains(r.printed, "kind: ConfigMap"), "the page's plugin gives %s", r.printed))

			// Inside the first project, the second finds its npm packages. The dot hides it from dev.
			r.run("stagehost new .notes --extends greeters.example.com --plugins ../plugins --language " + string(language))
			r.run("cd .notes")
			r.run(c.test)
		})
	}
}

// snippet returns the first block of a language on a page.
func (e *env) snippet(page, language string) []byte {
	e.Helper()
	_, rest, found := strings.Cut(e.file(testenv.Root(), "docs", page), "```"+language+"\n")
	e.must(unless(found, "%s has no %s", page, language))
	code, _, _ := strings.Cut(rest, "```")
	return []byte(code)
}

func TestTheABIPageIsEnoughForAGuestWithNoPDK(t *testing.T) {
	needs(t, project.TypeScript) // whose packages have an assembler
	e := newOfflineEnv(t)
	assembler := filepath.Join(testenv.Root(), "node_modules", "binaryen", "bin", "wasm-as")
	assemble := exec.CommandContext(t.Context(), "node", assembler, e.saved("tiny.wat", e.snippet("abi.md", "wat")), "-o", filepath.Join(e.dir, "tiny.wasm"))
	messages, err := assemble.CombinedOutput()
	e.must(unless(err == nil, "%v: %s", err, messages))
	account := e.saved("account.yaml", []byte("{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}"))
	e.cli(0, "render", "--plugins", e.dir, "-o", "json", account).gives(`items.#(kind=="ConfigMap").metadata.name`, "tiny")
}

func TestAMissingToolchainIsNamed(t *testing.T) {
	r := newReader(t)
	r.run("stagehost new a --language cobol # exits with 1")
	r.must(unless(strings.Contains(r.printed, "go, typescript or rust"), "new printed %s", r.printed))
	for language, want := range map[string]string{"typescript": "https://nodejs.org", "rust": "rustup target add wasm32-wasip1"} {
		r.run("stagehost new " + language + " --language " + language)
		r.run("env PATH=" + os.DevNull + " " + shared.host + " build " + language + " # exits with 1")
		r.must(unless(strings.Contains(r.printed, want), "build printed %s", r.printed))
	}
}
