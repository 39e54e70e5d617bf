package drift

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// Path leads to a field. An element is a key, a list index, or * for every item of a list.
type Path []string

var bracketIndex = regexp.MustCompile(`\[(\d+|\*)\]`)

// ParsePaths reads dotted paths (spec.containers[0].image) and JSON pointers (/metadata/labels/a.io~1b).
func ParsePaths(texts []string) ([]Path, error) {
	var paths []Path
	for _, text := range texts {
		var path Path
		if pointer, isPointer := strings.CutPrefix(text, "/"); isPointer {
			for element := range strings.SplitSeq(pointer, "/") {
				path = append(path, strings.NewReplacer("~1", "/", "~0", "~").Replace(element))
			}
		} else {
			path = strings.Split(bracketIndex.ReplaceAllString(strings.TrimPrefix(text, "."), ".$1"), ".")
		}
		identity := path[0] == "apiVersion" || path[0] == "kind" ||
			path[0] == "metadata" && (len(path) == 1 || path[1] != "labels" && path[1] != "annotations")
		hasStrayBracket := !strings.HasPrefix(text, "/") && strings.ContainsAny(strings.Join(path, ""), "[]")
		if identity || slices.Contains(path, "") || hasStrayBracket {
			return nil, fmt.Errorf(
				"ignoreFields cannot hold %q; write a path such as spec.replicas, or a JSON pointer such as /metadata/labels/example.com~1tier", text)
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// WithStored returns content with the ignored fields as they are in stored, where the host owns them, and without
// them otherwise. Leaving out a field that the host alone owns would remove it from the object.
func WithStored(content map[string]any, ignored []Path, stored map[string]any, applied string) map[string]any {
	if len(ignored) == 0 {
		return content
	}
	content = runtime.DeepCopyJSON(content)
	owned := parseOwned(applied)
	for _, path := range ignored {
		if ownsPath(owned, path) {
			substitute(content, stored, path)
		} else {
			substitute(content, nil, path)
		}
	}
	return content
}

// ownsPath errs towards yes inside lists and in maps that are owned as a whole.
func ownsPath(owned ownedFields, path Path) bool {
	for _, element := range path {
		_, err := strconv.Atoi(element)
		isListItem := err == nil || element == "*"
		if owned.isOwned && (owned.within == nil || isListItem) {
			return true
		}
		owned = owned.field(element)
	}
	return owned.isOwned
}

func substitute(want, stored any, path Path) {
	switch want := want.(type) {
	case map[string]any:
		storedFields, _ := stored.(map[string]any)
		value, exists := storedFields[path[0]]
		switch {
		case len(path) > 1:
			if _, wanted := want[path[0]]; !wanted && exists && isMap(value) {
				want[path[0]] = map[string]any{}
			}
			substitute(want[path[0]], value, path[1:])
			if isMap(want[path[0]]) && IsEmpty(want[path[0]]) {
				delete(want, path[0])
			}
		case exists:
			want[path[0]] = value
		default:
			delete(want, path[0])
		}
	case []any:
		storedItems, _ := stored.([]any)
		for i, item := range want {
			if path[0] != "*" && path[0] != strconv.Itoa(i) {
				continue
			}
			if len(path) > 1 {
				substitute(item, counterpart(item, i, storedItems), path[1:])
			} else {
				want[i] = counterpart(item, i, storedItems)
			}
		}
	}
}

func isMap(value any) bool {
	_, is := value.(map[string]any)
	return is
}

// counterpart finds a list item among the stored ones by its name, since others may have inserted items, or else
// by position. An item that is not stored yet is being created, and stands for itself.
func counterpart(item any, index int, stored []any) any {
	if stored == nil {
		return nil
	}
	nameOf := func(item any) string {
		fields, _ := item.(map[string]any)
		name, _ := fields["name"].(string)
		return name
	}
	if name := nameOf(item); name != "" {
		index = slices.IndexFunc(stored, func(other any) bool { return nameOf(other) == name })
	}
	if index < 0 || index >= len(stored) {
		return item
	}
	return stored[index]
}
