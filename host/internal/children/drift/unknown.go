package drift

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

var (
	unknownField = regexp.MustCompile(`(?m)(?:^\s*|: )\.(\S+): field not declared in schema`)
	listItem     = regexp.MustCompile(`\[[^\]]*\]`)
)

// UnknownFields returns the dotted paths that an apply was refused for. A list is no step of its own.
func UnknownFields(err error) (paths []string) {
	for _, match := range unknownField.FindAllStringSubmatch(err.Error(), -1) {
		paths = append(paths, listItem.ReplaceAllString(match[1], ""))
	}
	return paths
}

// Without returns content with no field at any of the paths, and whether it had one.
func Without(content map[string]any, paths []string) (_ map[string]any, changed bool) {
	if len(paths) == 0 {
		return content, false
	}
	content = runtime.DeepCopyJSON(content)
	for _, path := range paths {
		changed = remove(content, path) || changed
	}
	return content, changed
}

func remove(value any, path string) (removed bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			removed = remove(item, path) || removed
		}
	case map[string]any:
		_, removed = value[path]
		delete(value, path)
		for key, field := range value { // a key may hold dots
			if rest, leads := strings.CutPrefix(path, key+"."); leads {
				removed = remove(field, rest) || removed
			}
		}
	}
	return removed
}
