package yamltree

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/suggest"
)

// Hints help to say what an unknown key was meant as.
type Hints struct {
	// Sections are top-level keys that the caller has taken out.
	Sections []string
	// Synonyms maps a word that people know from elsewhere to the dotted key for it.
	Synonyms map[string]string
}

// Decode stores n in the struct that out points to, leaving the fields that n
// does not mention as they are. It refuses unknown keys and values of the wrong type.
func (n *Node) Decode(out any, hints Hints) error {
	t := reflect.TypeOf(out)
	if err := (checker{t, hints}).check(n, t, ""); err != nil {
		return err
	}
	if err := n.yaml(false).Decode(out); err != nil {
		return fault.Inputf("%s: %s", n.Origin, reason(err))
	}
	return nil
}

// checker walks a tree beside the Go type that it will be decoded into.
type checker struct {
	root reflect.Type
	Hints
}

func (c checker) check(n *Node, t reflect.Type, path string) error {
	t = indirect(t)
	var err error
	switch {
	case n.isNull():
		return nil
	case n.IsMap() && len(fields(t)) > 0:
		err = c.checkStruct(n, t, path)
	case n.IsMap() && t.Kind() == reflect.Map, n.kind == yaml.SequenceNode && t.Kind() == reflect.Slice:
		err = c.checkItems(n, t.Elem(), path)
	default:
		return checkValue(n, t, path)
	}
	if err == nil && decodesItself(t) {
		return checkValue(n, t, path)
	}
	return err
}

func (c checker) checkStruct(n *Node, t reflect.Type, path string) error {
	known := fields(t)
	for _, child := range n.children {
		i := slices.IndexFunc(known, func(f field) bool { return f.key == child.Key })
		if i < 0 {
			return fault.Inputf("%s: unknown key %s; %s", child.Origin, join(path, child.Key), c.advise(child.Key, known, path))
		}
		if err := c.check(child, known[i].typ, join(path, child.Key)); err != nil {
			return err
		}
	}
	return nil
}

func (c checker) checkItems(n *Node, item reflect.Type, path string) error {
	for i, child := range n.children {
		at := fmt.Sprintf("%s[%d]", path, i)
		if n.IsMap() {
			at = join(path, child.Key)
		} else if child.isNull() {
			return fault.Inputf("%s: %s is empty", child.Origin, at)
		}
		if err := c.check(child, item, at); err != nil {
			return err
		}
	}
	return nil
}

// advise names the key that was probably meant: a near one beside it, else the
// same word at another depth, which is what wrong indentation gives.
func (c checker) advise(key string, known []field, path string) string {
	names := make([]string, len(known))
	for i, f := range known {
		names[i] = f.key
	}
	if path == "" {
		names = append(names, c.Sections...)
	}
	if meant, ok := c.Synonyms[key]; ok {
		return fmt.Sprintf("did you mean %s?", meant)
	}
	nearest, isClose := suggest.Nearest(key, names)
	for _, other := range Keys(c.root) {
		switch {
		case other == join(path, key):
			return "in a file, write each part of a dotted key on a line of its own, indented"
		case !isClose && (other == key || strings.HasSuffix(other, "."+key)):
			return fmt.Sprintf("did you mean %s?", other)
		}
	}
	if isClose {
		return fmt.Sprintf("did you mean %s?", join(path, nearest))
	}
	return "the nearest valid key is " + join(path, nearest)
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func decodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[yaml.Unmarshaler]()) ||
		p.Implements(reflect.TypeFor[interface{ UnmarshalYAML(func(any) error) error }]()) ||
		p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func checkValue(n *Node, t reflect.Type, path string) error {
	value := reflect.New(t)
	err := n.yaml(false).Decode(value.Interface())
	switch {
	case err != nil && decodesItself(t) && !strings.Contains(reason(err), "!!"): // not the library's talk of tags and Go types
		return fault.Inputf("%s: %s: %s", n.Origin, path, reason(err))
	case err != nil && decodesItself(t):
		return fault.Inputf("%s: %s cannot be %q", n.Origin, path, n.String())
	case err != nil, !decodesItself(t) && !isExact(n, value.Elem()):
		return fault.Inputf("%s: %s must be %s, not %q", n.Origin, path, describe(t), n.String())
	}
	return nil
}

// isExact reports whether v is the number that a person reads in n. The library
// would cut 1.5 to 1, take 010 for eight, and let NaN through every range check.
func isExact(n *Node, v reflect.Value) bool {
	written, err := strconv.ParseFloat(n.value, 64)
	switch {
	case v.CanFloat():
		return !math.IsNaN(v.Float())
	case err == nil && v.CanInt():
		return float64(v.Int()) == written
	case err == nil && v.CanUint():
		return float64(v.Uint()) == written
	}
	return true
}

// reason is a decoding error without the library's own positions and prefixes.
func reason(err error) string {
	if list, ok := errors.AsType[*yaml.LoadErrors](err); ok && len(list.Errors) > 0 {
		return list.Errors[0].Message
	}
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		return load.Message
	}
	return err.Error()
}

func describe(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Duration]():
		return "a duration such as 30s"
	case zero.CanInt():
		return "a whole number"
	case zero.CanUint():
		return "a whole number from 0"
	case zero.CanFloat():
		return "a number such as 0.5"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.String:
		return "a single word or text"
	case t.Kind() == reflect.Slice:
		return "a list such as [a, b]"
	case t.Kind() == reflect.Array:
		return fmt.Sprintf("a list of %d values", t.Len())
	}
	return "a mapping such as {key: value}"
}
