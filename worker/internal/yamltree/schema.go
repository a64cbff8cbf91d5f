package yamltree

import (
	"cmp"
	"reflect"
	"strings"
)

// field is a key of a struct, named by its yaml tag.
type field struct {
	key string
	typ reflect.Type
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// fields returns the keys that a value of type t accepts; none unless it is a struct with yaml tags.
func fields(t reflect.Type) []field {
	if t = indirect(t); t.Kind() != reflect.Struct {
		return nil
	}
	var all []field
	for f := range t.Fields() {
		tag, tagged := f.Tag.Lookup("yaml")
		key, options, _ := strings.Cut(tag, ",")
		switch {
		case !tagged || key == "-":
		case strings.Contains(options, "inline"):
			all = append(all, fields(f.Type)...)
		default:
			all = append(all, field{cmp.Or(key, strings.ToLower(f.Name)), f.Type})
		}
	}
	return all
}

// Keys returns the dotted path of every value that the struct type t accepts.
// NAME stands for the key of a map, and [] for the items of a list.
func Keys(t reflect.Type) []string {
	var paths []string
	for _, f := range fields(t) {
		prefix, inner := f.key, indirect(f.typ)
		switch inner.Kind() {
		case reflect.Map:
			prefix, inner = prefix+".NAME", inner.Elem()
		case reflect.Slice:
			prefix, inner = prefix+"[]", inner.Elem()
		default:
		}
		nested := Keys(inner)
		if len(nested) == 0 {
			paths = append(paths, f.key)
		}
		for _, path := range nested {
			paths = append(paths, prefix+"."+path)
		}
	}
	return paths
}
