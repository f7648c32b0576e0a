package run

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A reader takes in a YAML value. Its errors name the line.
type reader = func(*yaml.Node) error

// readers holds one for each key that a mapping may have.
type readers map[string]reader

func errorAt(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", n.Line, fmt.Sprintf(format, args...))
}

func plainYAML(err error) error {
	if several, ok := errors.AsType[*yaml.TypeError](err); ok {
		return errors.New(several.Errors[0])
	}
	return errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
}

func expect(n *yaml.Node, kind yaml.Kind, what string) (*yaml.Node, error) {
	target := cmp.Or(n.Alias, n)
	switch {
	case target.Tag == "!!null":
		return nil, errorAt(n, "the value is missing; it must be %s", what)
	case target.Kind != kind:
		return nil, errorAt(n, "the value must be %s", what)
	}
	return target, nil
}

// entries calls visit for each of a mapping's, in the order of their lines.
func entries(n *yaml.Node, visit func(key, value *yaml.Node) error) error {
	n, err := expect(n, yaml.MappingNode, "keys with values, as in name: value")
	if err != nil {
		return err
	}
	var values map[string]yaml.Node // which refuses repeated keys, and merges those of <<
	if err := n.Decode(&values); err != nil {
		return plainYAML(err)
	}
	lines := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		if key := n.Content[i]; key.Tag == "!!null" {
			return errorAt(key, "a key is missing")
		}
		lines[n.Content[i].Value] = n.Content[i].Line
	}
	line := func(name string) int { return cmp.Or(lines[name], values[name].Line) }
	for _, name := range slices.SortedFunc(maps.Keys(values), func(a, b string) int { return cmp.Or(line(a)-line(b), cmp.Compare(a, b)) }) {
		value := values[name]
		if err := visit(&yaml.Node{Value: name, Line: line(name)}, &value); err != nil {
			return err
		}
	}
	return nil
}

func (r readers) read(n *yaml.Node) error {
	return entries(n, func(key, value *yaml.Node) error {
		if read := r[key.Value]; read != nil {
			return read(value)
		}
		return errorAt(key, "unknown key %q; the keys here are: %s", key.Value, strings.Join(slices.Sorted(maps.Keys(r)), ", "))
	})
}

func scalar[T any](dst *T, what string) reader {
	return func(n *yaml.Node) error {
		value, err := expect(n, yaml.ScalarNode, what)
		if err == nil && value.Decode(dst) != nil {
			return errorAt(n, "the value is %q, and must be %s", value.Value, what)
		}
		return err
	}
}

// whole reads a decimal number. YAML by itself would round 2.5, and take 010 for 8.
func whole(dst *int) reader {
	return func(n *yaml.Node) error {
		const what = "a whole number"
		value, err := expect(n, yaml.ScalarNode, what)
		if err != nil {
			return err
		}
		if *dst, err = strconv.Atoi(value.Value); err != nil {
			return errorAt(n, "the value is %q, and must be %s", value.Value, what)
		}
		return nil
	}
}

func each(read reader) reader {
	return func(n *yaml.Node) error {
		n, err := expect(n, yaml.SequenceNode, "a list, as in [a, b]")
		for i := 0; err == nil && i < len(n.Content); i++ {
			err = read(n.Content[i])
		}
		return err
	}
}

func list(dst *[]string) reader {
	return each(func(n *yaml.Node) error {
		*dst = append(*dst, "")
		return scalar(&(*dst)[len(*dst)-1], "a single value")(n)
	})
}

func pairs(take func(name, value string) error) reader {
	return func(n *yaml.Node) error {
		return entries(n, func(key, n *yaml.Node) error {
			var value string
			if err := scalar(&value, "a single value")(n); err != nil {
				return err
			}
			if err := take(key.Value, value); err != nil {
				return errorAt(key, "%v", err)
			}
			return nil
		})
	}
}
