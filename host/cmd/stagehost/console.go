package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"

	"github.com/stagehost/stagehost/host/internal/preview"
)

// redundant are the host's messages that the commands say in their own way.
var redundant = []string{
	"Pass failed", "Pass ended", "Type is served", "Cannot watch a resource",
	"Host is running", "Host is draining", "Host has stopped",
}

// console is a log for people. A stack keeps its lines.
type console struct {
	print   func(line string)
	verbose bool
	values  []any
}

func (console) Init(logr.RuntimeInfo)            {}
func (c console) Enabled(level int) bool         { return level == 0 || level == 1 && c.verbose }
func (c console) WithName(string) logr.LogSink   { return c }
func (c console) Info(_ int, m string, v ...any) { c.Error(nil, m, v...) }

func (c console) WithValues(values ...any) logr.LogSink {
	c.values = slices.Concat(c.values, values)
	return c
}

func (c console) Error(err error, message string, values ...any) {
	if slices.Contains(redundant, message) {
		return
	}
	var details []string
	named := map[string]string{}
	for pair := range slices.Chunk(slices.Concat(c.values, values), 2) {
		key, value := fmt.Sprint(pair[0]), fmt.Sprint(pair[len(pair)-1])
		named[key] = value
		if key != "type" && key != "reason" && key != "severity" {
			details = append(details, value)
		}
	}
	if err != nil {
		details = append(details, err.Error())
	}
	if named["plugin"] != "" && named["phase"] != "" {
		message, details = fmt.Sprintf("%s %s/%s: %s", strings.TrimPrefix(named["object"], "/"), named["plugin"], named["phase"], message), nil
	}
	c.print(strings.ReplaceAll(strings.Join(append([]string{message}, details...), ": "), "\n", "\n    "))
}

// previewFlags are those of every command that runs guests without being a host.
type previewFlags struct {
	cacheDir string
	verbose  bool
}

func (f *previewFlags) addFlags(cmd *cobra.Command) {
	addCacheDirFlag(cmd, &f.cacheDir)
	cmd.Flags().BoolVarP(&f.verbose, "verbose", "v", false, "show plugins' debug messages too")
}

func (f *previewFlags) options() preview.Options {
	return preview.Options{CacheDir: f.cacheDir, Log: logr.New(console{print: func(line string) { note("%s", line) }, verbose: f.verbose})}
}
