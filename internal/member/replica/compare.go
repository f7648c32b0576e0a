package replica

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"unsafe"
)

// A difference says where, and how, a copy is not like its original.
type difference struct{ where, how string }

func (d *difference) within(format string, argument any) *difference {
	d.where = fmt.Sprintf(format, argument) + d.where
	return d
}

// A comparison looks for a difference that a program could act on. NaNs are alike,
// and so are zeros of either sign, and nil and empty, which a layout restores.
type comparison struct {
	// strict: it looks into private parts too, which are otherwise trusted.
	strict  bool
	entered map[[2]referent]bool
}

func (c *comparison) values(s *shape, original, copied unsafe.Pointer) *difference {
	if s.marshalsItself && !c.strict {
		return nil
	}
	switch s.kind {
	case reflect.Struct:
		return c.fields(s, original, copied)
	case reflect.Array:
		return c.rows(s.elem(), original, copied, s.typ.Len())
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return c.references(s, original, copied)
	case reflect.Interface:
		return c.interfaces(s, s.value(original).Interface(), s.value(copied).Interface())
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return nil
	}
	a, b := s.value(original), s.value(copied)
	if a.Equal(b) || isNaN(a) && isNaN(b) {
		return nil
	}
	if s.kind == reflect.String {
		return &difference{how: fmt.Sprintf("%.40q comes back as %.40q", a.String(), b.String())}
	}
	return &difference{how: fmt.Sprintf("%v comes back as %v", a, b)}
}

func isNaN(v reflect.Value) bool {
	return v.CanFloat() && math.IsNaN(v.Float()) || v.CanComplex() && (math.IsNaN(real(v.Complex())) || math.IsNaN(imag(v.Complex())))
}

func (c *comparison) fields(s *shape, original, copied unsafe.Pointer) *difference {
	for i := range s.fields {
		f := &s.fields[i]
		if f.size == 0 || f.role != followed || f.private && !c.strict {
			continue
		}
		if d := c.values(f.shape, unsafe.Add(original, f.offset), unsafe.Add(copied, f.offset)); d != nil {
			return d.within(".%s", f.name)
		}
	}
	return nil
}

func (c *comparison) rows(elem *shape, original, copied unsafe.Pointer, length int) *difference {
	if elem.flat && bytes.Equal(elem.bytes(original, length), elem.bytes(copied, length)) {
		return nil
	}
	for i := range length {
		if d := c.values(elem, elem.element(original, i), elem.element(copied, i)); d != nil {
			return d.within("[%d]", i)
		}
	}
	return nil
}

func (c *comparison) references(s *shape, original, copied unsafe.Pointer) *difference {
	a, b := s.read(original), s.read(copied)
	if a.start != nil && s.elem().hasSlots {
		pair := [2]referent{{a.start, a.length, s}, {b.start, b.length, s}}
		if c.entered[pair] {
			return nil
		}
		if c.entered == nil {
			c.entered = map[[2]referent]bool{}
		}
		c.entered[pair] = true
	}
	switch {
	case s.kind == reflect.Map:
		return c.maps(s, s.value(original), s.value(copied))
	case s.kind == reflect.Slice && a.length != b.length:
		return lengths(a.length, b.length)
	case a.start == b.start:
		return nil
	case s.kind == reflect.Slice:
		return c.rows(s.elem(), a.start, b.start, a.length)
	case a.start == nil:
		return &difference{how: "nil comes back as a value"}
	case b.start == nil:
		return &difference{how: "it comes back nil"}
	}
	return c.values(s.elem(), a.start, b.start)
}

func lengths(original, copied int) *difference {
	return &difference{how: fmt.Sprintf("its length of %d comes back as %d", original, copied)}
}

func (c *comparison) maps(s *shape, original, copied reflect.Value) *difference {
	if original.Len() != copied.Len() {
		return lengths(original.Len(), copied.Len())
	}
	elem := s.elem()
	a, b := reflect.New(elem.typ), reflect.New(elem.typ)
	for entry := original.MapRange(); entry.Next(); {
		key := entry.Key()
		found := copied.MapIndex(key)
		if !found.IsValid() {
			if _, findable := path(0).thenKey(key); findable && !s.shapeOf(key.Type()).marshalsItself {
				return &difference{how: fmt.Sprintf("its key %#v does not come back", key)}
			}
			continue
		}
		a.Elem().SetIterValue(entry)
		b.Elem().Set(found)
		if d := c.values(elem, a.UnsafePointer(), b.UnsafePointer()); d != nil {
			return d.within("[%#v]", key)
		}
	}
	return nil
}

func (c *comparison) interfaces(s *shape, original, copied any) *difference {
	switch a, b := reflect.TypeOf(original), reflect.TypeOf(copied); {
	case a != b:
		return &difference{how: fmt.Sprintf("its type %v comes back as %v", a, b)}
	case a == nil:
		return nil
	}
	held := s.shapeOf(reflect.TypeOf(original))
	return c.values(held, held.copyOf(reflect.ValueOf(original)), held.copyOf(reflect.ValueOf(copied)))
}
