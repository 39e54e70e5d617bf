package project

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	esbuild "github.com/evanw/esbuild/pkg/api"
	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/host/internal/project/quickjs"
)

const npmFile = "package.json"

// noSourceMap ends a file that is to have no place in the bundle's source map. Its one mapping is past the end of the first line.
var noSourceMap = "\n//# sourceMappingURL=data:application/json;base64," +
	base64.StdEncoding.EncodeToString([]byte(`{"version":3,"sources":["-"],"mappings":"gggggCAAA"}`))

func buildTypeScript(ctx context.Context, dir, output string) error {
	dir, err := filepath.EvalSymlinks(dir) // as esbuild names files
	if err != nil {
		return err
	}
	packages, err := findPackages(dir)
	if err != nil {
		if err := npmInstall(ctx, dir); err != nil {
			return err
		}
		packages, err = findPackages(dir)
	}
	if err != nil {
		return err
	}
	script, err := bundle(dir, packages.SDK)
	if err != nil {
		return err
	}
	module, err := quickjs.Link(ctx, packages, script)
	if err != nil {
		return err
	}
	return writeFile(output, module)
}

func findPackages(dir string) (found quickjs.Packages, err error) {
	found.SDK, err = findPackage(dir, "stagehost")
	if err != nil {
		return found, err
	}
	var engineErr, binaryenErr error
	found.Engine, engineErr = findPackage(found.SDK, "quickjs-wasi")
	found.Binaryen, binaryenErr = findPackage(found.SDK, "binaryen")
	return found, cmp.Or(engineErr, binaryenErr)
}

// findPackage looks where Node.js would.
func findPackage(from, name string) (string, error) {
	for dir := from; ; dir = filepath.Dir(dir) {
		if found, err := filepath.EvalSymlinks(filepath.Join(dir, "node_modules", name)); err == nil {
			return found, nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("npm has not installed package %s, which %s must have among its dependencies", name, filepath.Join(from, npmFile))
		}
	}
}

func npmInstall(ctx context.Context, dir string) error {
	install := exec.CommandContext(ctx, "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund")
	install.Dir = dir
	if messages, err := install.CombinedOutput(); err != nil {
		return fmt.Errorf("%snpm install: %w", messages, err)
	}
	return nil
}

// bundle returns the project, its packages and the SDK as one script.
func bundle(dir, sdk string) (quickjs.Script, error) {
	manifest, err := os.ReadFile(filepath.Join(dir, npmFile))
	if err != nil {
		return quickjs.Script{}, err
	}
	mainFile, _ := json.Marshal("./" + cmp.Or(gjson.GetBytes(manifest, "main").Str, "src/main.ts"))
	serveFile, _ := json.Marshal(filepath.Join(sdk, "src", "engine", "serve.ts"))
	// With require, the SDK sees an exception at the top of the author's file.
	entry := fmt.Sprintf("import { serve } from %s; export default serve(() => require(%s));%s", serveFile, mainFile, noSourceMap)
	result := esbuild.Build(esbuild.BuildOptions{
		Stdin:          &esbuild.StdinOptions{Contents: entry, ResolveDir: dir, Sourcefile: npmFile},
		AbsWorkingDir:  dir,
		Outfile:        quickjs.FileName,
		Bundle:         true,
		Format:         esbuild.FormatIIFE,
		GlobalName:     quickjs.GlobalName,
		Target:         esbuild.ES2024,
		Loader:         map[string]esbuild.Loader{".yaml": esbuild.LoaderText, ".yml": esbuild.LoaderText},
		Sourcemap:      esbuild.SourceMapExternal,
		SourcesContent: esbuild.SourcesContentExclude,
		LegalComments:  esbuild.LegalCommentsEndOfFile,
		Plugins:        []esbuild.Plugin{unmapped(sdk)},
		// Names stay, for stack traces.
		MinifyWhitespace: true,
	})
	if len(result.Errors) > 0 {
		messages := esbuild.FormatMessages(result.Errors, esbuild.FormatMessagesOptions{Kind: esbuild.ErrorMessage})
		return quickjs.Script{}, errors.New(strings.TrimSpace(nodeAdvice.ReplaceAllString(strings.Join(messages, ""), "A plugin has none of Node.js's own modules.")))
	}
	return quickjs.Script{SourceMap: result.OutputFiles[0].Contents, Code: result.OutputFiles[1].Contents}, nil
}

// nodeAdvice is esbuild's, which a plugin cannot follow.
var nodeAdvice = regexp.MustCompile(`Are you trying to bundle for node\?.*`)

// unmapped keeps packages and the SDK out of the source map, which would be as large as the script.
func unmapped(sdk string) esbuild.Plugin {
	filter := `(/node_modules/.*\.[cm]?js|^` + regexp.QuoteMeta(sdk) + `/.*\.ts)$`
	load := func(file esbuild.OnLoadArgs) (esbuild.OnLoadResult, error) {
		source, err := os.ReadFile(file.Path)
		return esbuild.OnLoadResult{Contents: new(string(source) + noSourceMap), Loader: esbuild.LoaderDefault}, err
	}
	return esbuild.Plugin{Name: "stagehost", Setup: func(build esbuild.PluginBuild) { build.OnLoad(esbuild.OnLoadOptions{Filter: filter}, load) }}
}
