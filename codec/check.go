package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// A format describes what a reflective encoder keeps of a type.
type format struct {
	name                     string
	marshalers, unmarshalers []reflect.Type // the interfaces that it honours
	json                     bool           // it reads json tags and flattens embedded structs
	binary                   bool           // it carries no interface, and can call any marshaler on a copy

	// declares reports whether t has a marshaler that is not inherited. Looking
	// methods up by constant names lets the linker go on dropping unused ones.
	declares func(t reflect.Type) bool

	verdicts sync.Map // reflect.Type to error or nil
}

// check returns an error if part of a t would be lost in this format.
func (f *format) check(t reflect.Type) error {
	verdict, ok := f.verdicts.Load(t)
	if !ok {
		c := checker{format: f, seen: map[place]bool{}}
		verdict = c.value(place{t, true}, t.String())
		f.verdicts.Store(t, verdict)
	}
	err, _ := verdict.(error)
	return err
}

// A place is a type as the encoder meets it. Methods on pointer receivers are
// within reach only if it is addressable.
type place struct {
	reflect.Type
	addressable bool
}

// A checker walks one type. Its path arguments lead from that type to a place.
type checker struct {
	*format
	seen map[place]bool // ends the walk of a recursive type
}

func (c *checker) value(p place, path string) error {
	if c.seen[p] {
		return nil
	}
	c.seen[p] = true

	if c.marshalsItself(p.Type) {
		return c.marshaler(p, path)
	}
	switch p.Kind() {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return c.lost(path, "it is a "+p.Kind().String())
	case reflect.Interface:
		if c.binary {
			return c.lost(path, "it is an interface; use a concrete type, or codec.Gob")
		}
	case reflect.Pointer:
		return c.value(place{p.Elem(), true}, path)
	case reflect.Slice:
		return c.value(place{p.Elem(), true}, path+"[i]")
	case reflect.Array:
		return c.value(place{p.Elem(), p.addressable}, path+"[i]")
	case reflect.Map:
		if c.binary && c.holdsPointer(p.Key()) {
			return c.lost(path+"[key]", "it holds a pointer, whose copy would be another key")
		}
		return cmp.Or(c.value(place{p.Key(), c.binary}, path+"[key]"), c.value(place{p.Elem(), c.binary}, path+"[k]"))
	case reflect.Struct:
		return c.fields(p, path, map[string]string{}, nil)
	}
	return nil
}

func (f *format) marshalsItself(t reflect.Type) bool {
	if f.binary {
		return marshalerOf(t) != nil
	}
	return implements(reflect.PointerTo(t), f.marshalers) && implements(reflect.PointerTo(t), f.unmarshalers)
}

// holdsPointer looks into a map's key.
func (f *format) holdsPointer(t reflect.Type) bool {
	switch {
	case f.marshalsItself(t):
		return false
	case t.Kind() == reflect.Array:
		return f.holdsPointer(t.Elem())
	case t.Kind() == reflect.Struct:
		return slices.ContainsFunc(f.kept(t), func(field reflect.StructField) bool { return f.holdsPointer(field.Type) })
	}
	return t.Kind() == reflect.Pointer
}

// marshaler checks a type that encodes itself.
func (c *checker) marshaler(p place, path string) error {
	if !p.addressable && !implements(p.Type, c.marshalers) {
		return c.lost(path, fmt.Sprintf("its marshaler needs a pointer; use *%v", p.Type))
	}
	if p.Kind() != reflect.Struct || c.declares(p.Type) || c.declares(reflect.PointerTo(p.Type)) {
		return nil
	}
	// The marshaler is an embedded field's, and knows nothing of the others.
	fields := slices.Collect(p.Fields())
	i := slices.IndexFunc(fields, func(f reflect.StructField) bool {
		return f.Anonymous && (implements(f.Type, c.marshalers) || implements(reflect.PointerTo(f.Type), c.marshalers))
	})
	if i < 0 {
		return nil
	}
	embedded := fields[i]
	for _, f := range c.kept(p.Type) {
		if f.Name != embedded.Name {
			return c.lost(path+"."+f.Name, "the struct inherits the marshaler of "+embedded.Name+"; give that field a name")
		}
	}
	path += "." + embedded.Name
	if k := embedded.Type.Kind(); k == reflect.Pointer || k == reflect.Interface {
		return c.lost(path, "the struct inherits its unmarshaler, which would be called on nil; give the field a name")
	}
	return c.value(place{embedded.Type, p.addressable}, path)
}

// fields checks a struct. JSON makes one object of it and the outer structs
// that embed it, and names maps that object's keys so far to their paths.
func (c *checker) fields(p place, path string, names map[string]string, outer []reflect.Type) error {
	if slices.Contains(outer, p.Type) {
		return c.lost(path, "it embeds itself; give the field a name")
	}
	for _, f := range c.kept(p.Type) {
		path := path + "." + f.Name
		field := place{f.Type, p.addressable}
		name, flattened := f.Name, false
		if c.json {
			tag, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			name = cmp.Or(tag, name)
			if f.Type.Kind() == reflect.Pointer {
				field = place{f.Type.Elem(), true}
			}
			flattened = f.Anonymous && tag == "" && field.Kind() == reflect.Struct
		}

		var err error
		switch {
		// JSON can set the fields of an unexported embedded struct, but not a pointer to it.
		case !f.IsExported() && (!c.json || !f.Anonymous || f.Type.Kind() != reflect.Struct):
			err = c.lost(path, "it is unexported")
		case flattened:
			err = c.fields(field, path, names, append(outer, p.Type))
		case names[name] != "":
			err = c.lost(path, fmt.Sprintf("it shares the name %q with %s", name, names[name]))
		default:
			names[name] = path
			err = c.value(field, path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// kept returns the fields of a struct that must survive.
func (f *format) kept(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(slices.Collect(t.Fields()), func(field reflect.StructField) bool {
		return field.Name == "_" || field.Type.Size() == 0 || f.json && field.Tag.Get("json") == "-"
	})
}

func (c *checker) lost(path, why string) error {
	return fmt.Errorf("codec: %s cannot carry %s: %s", c.name, path, why)
}

func implements(t reflect.Type, interfaces []reflect.Type) bool {
	return slices.ContainsFunc(interfaces, t.Implements)
}

// declared reports whether a method exists and has a body in the source.
// Reflection cannot tell, but the compiler generates the promoted ones.
func declared(m reflect.Method, exists bool) bool {
	if !exists {
		return false
	}
	pc := m.Func.Pointer()
	file, _ := runtime.FuncForPC(pc).FileLine(pc)
	return file != "<autogenerated>"
}
