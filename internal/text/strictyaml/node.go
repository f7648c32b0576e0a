// Package strictyaml reads YAML files in which nothing is passed over in silence: a value
// of the wrong kind, a repeated key or an unknown field is an error that names its line.
//
// A Node's methods return no errors. The first error in a file is kept for [Node.Err], and
// a node that is absent or wrong reads as the zero value.
package strictyaml

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxSize is the size in bytes of the largest file.
const MaxSize = 1 << 20

// A file holds what the nodes of one file share.
type file struct {
	err     error
	ignored []string
}

// A Node is a place in a document, which may be absent.
type Node struct {
	// Name is the subject of the node's errors. A field's is its key.
	Name string
	Line int

	file   *file
	yaml   *yaml.Node // nil if absent or null
	fields map[string]*Node
	asked  []string
}

// Read returns a file's documents that are not empty. There is at least one.
func Read(r io.Reader) (documents []*Node, err error) {
	text, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > MaxSize {
		return nil, fmt.Errorf("it is larger than the limit, %d MiB", MaxSize>>20)
	}
	root, decoder := &Node{file: &file{}}, yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && documents == nil:
			return nil, errors.New("it is empty")
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, withoutPrefix(err)
		}
		if n := root.child("the document", document.Line, document.Content[0]); n.Present() {
			documents = append(documents, n)
		}
	}
}

func withoutPrefix(err error) error {
	if several, ok := errors.AsType[*yaml.TypeError](err); ok {
		return errors.New(several.Errors[0])
	}
	return errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
}

func (n *Node) child(name string, line int, value *yaml.Node) *Node {
	value = cmp.Or(value.Alias, value)
	if value.ShortTag() == "!!null" {
		value = nil
	}
	return &Node{Name: name, Line: line, file: n.file, yaml: value}
}

// Err returns the first error in the node's file.
func (n *Node) Err() error { return n.file.err }

// Errorf records an error at the node's line.
func (n *Node) Errorf(format string, args ...any) {
	if n.file.err == nil {
		n.file.err = fmt.Errorf("line %d: %s", n.Line, fmt.Sprintf(format, args...))
	}
}

// Fail is Errorf for a text that follows the node's name.
func (n *Node) Fail(format string, args ...any) {
	n.Errorf("%s %s", n.Name, fmt.Sprintf(format, args...))
}

// Present reports whether the node exists and is not null.
func (n *Node) Present() bool { return n.yaml != nil }

// Empty reports whether the node is absent, or is an empty text, list or mapping.
func (n *Node) Empty() bool { return !n.Present() || n.yaml.Value == "" && len(n.yaml.Content) == 0 }

// expect reports whether the node has that kind. Any other kind is an error.
func (n *Node) expect(kind yaml.Kind, what string) bool {
	if n.Present() && n.yaml.Kind != kind {
		n.Fail("must be %s", what)
	}
	return n.Present() && n.yaml.Kind == kind
}

// Keys returns a mapping's keys in the order of their lines.
func (n *Node) Keys() []string {
	n.readFields()
	return slices.SortedFunc(maps.Keys(n.fields), func(a, b string) int {
		return cmp.Or(n.fields[a].Line-n.fields[b].Line, cmp.Compare(a, b))
	})
}

func (n *Node) readFields() {
	if n.fields != nil || !n.expect(yaml.MappingNode, "keys with values, as in name: value") {
		return
	}
	var values map[string]yaml.Node // decoding refuses repeated keys, and merges those of <<
	if err := n.yaml.Decode(&values); err != nil {
		n.file.err = cmp.Or(n.file.err, withoutPrefix(err))
	}
	keyLines := map[string]int{}
	for pair := range slices.Chunk(n.yaml.Content, 2) {
		if key := n.child("a key", pair[0].Line, pair[0]); !key.Present() {
			key.Fail("is missing")
		}
		keyLines[pair[0].Value] = pair[0].Line
	}
	n.fields = map[string]*Node{}
	for key, value := range values {
		n.fields[key] = n.child(key, cmp.Or(keyLines[key], value.Line), &value)
	}
}

// Field returns a mapping's value, which may be absent, and marks its key as known.
func (n *Node) Field(key string) *Node {
	n.readFields()
	n.asked = append(n.asked, key)
	return cmp.Or(n.fields[key], &Node{Name: key, Line: n.Line, file: n.file})
}

// Need is Field for one that must be present.
func (n *Node) Need(key string) *Node {
	f := n.Field(key)
	if !f.Present() {
		n.Fail("needs the field %s", key)
	}
	return f
}

// Rest returns, sorted, the keys that have not been asked for.
func (n *Node) Rest() []string {
	n.readFields()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n.fields)), func(key string) bool { return slices.Contains(n.asked, key) })
}

// Close refuses the fields that have not been asked for. That error replaces one about a
// missing field, since a misspelling causes both.
func (n *Node) Close() {
	if rest := n.Rest(); len(rest) > 0 {
		if n.Err() != nil && strings.HasPrefix(n.Err().Error(), fmt.Sprintf("line %d: %s needs", n.Line, n.Name)) {
			n.file.err = nil
		}
		known := strings.Join(slices.Compact(slices.Sorted(slices.Values(n.asked))), ", ")
		n.Field(rest[0]).Fail("is an unknown field in %s; the known ones are %s", n.Name, known)
	}
}

// Refuse makes a field an error, unless it is empty.
func (n *Node) Refuse(key, why string) {
	if f := n.Field(key); !f.Empty() {
		f.Fail("is not supported: %s", why)
	}
}

// Ignore accepts fields, and lists those that are not empty in [Node.Ignored].
func (n *Node) Ignore(keys ...string) {
	for _, key := range keys {
		if !n.Field(key).Empty() {
			n.NoteIgnored(key)
		}
	}
}

// NoteIgnored adds a description to [Node.Ignored].
func (n *Node) NoteIgnored(what string) {
	if !slices.Contains(n.file.ignored, what) {
		n.file.ignored = append(n.file.ignored, what)
	}
}

// Ignored returns what was accepted without effect in the node's file, for a warning.
func (n *Node) Ignored() []string { return n.file.ignored }

// Items returns those of a list.
func (n *Node) Items() (items []*Node) {
	if n.expect(yaml.SequenceNode, "a list, as in [a, b]") {
		for _, item := range n.yaml.Content {
			items = append(items, n.child("an item of "+n.Name, item.Line, item))
		}
	}
	return items
}

// Text returns a scalar as it is written, without any quotes.
func (n *Node) Text() string {
	if n.expect(yaml.ScalarNode, "a single value") {
		return n.yaml.Value
	}
	return ""
}

// Texts returns the Text of each item of a list.
func (n *Node) Texts() (texts []string) {
	for _, item := range n.Items() {
		if !item.Present() {
			item.Fail("is empty or null: put it in quotes")
		}
		texts = append(texts, item.Text())
	}
	return texts
}

// Choice returns a Text that must be one of the choices, or the first if the node is absent.
func (n *Node) Choice(choices ...string) string {
	if n.Present() && !slices.Contains(choices, n.Text()) {
		n.Fail("is %q, and Copse knows only %s", n.Text(), strings.Join(choices, ", "))
	}
	return cmp.Or(n.Text(), choices[0])
}

// Decode reads a scalar by YAML's rules. An error says that it must be what.
func (n *Node) Decode(dst any, what string) {
	n.parse(what, func() error { return n.yaml.Decode(dst) })
}

// Int returns a decimal whole number. YAML's rules would round 2.5, and take 010 for 8.
func (n *Node) Int() (x int) {
	n.parse("a whole number", func() (err error) {
		x, err = strconv.Atoi(n.yaml.Value)
		return err
	})
	return x
}

func (n *Node) parse(what string, parse func() error) {
	if !n.expect(yaml.ScalarNode, what) {
		return
	}
	if err := parse(); err != nil {
		n.Fail("is %q, and must be %s", n.yaml.Value, what)
	}
}
