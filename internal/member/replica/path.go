package replica

import (
	"math"
	"reflect"
)

// A path is a hash of the fields, indices and keys that lead from a state's root
// to a variable. It is the same in every process, and checkpoints store it.
type path uint64

func (p path) then(step uint64) path {
	h := (uint64(p) ^ step) + 0x9e3779b97f4a7c15
	for range 2 {
		h = (h ^ h>>32) * 0xd6e8feb86659fd93
	}
	return path(h ^ h>>32)
}

func (p path) thenName(name string) path {
	for i := range len(name) {
		p = p.then(uint64(name[i]))
	}
	return p.then(uint64(len(name)))
}

// thenKey fails for a key that another process could not look up, such as a
// pointer or NaN.
func (p path) thenKey(key reflect.Value) (_ path, ok bool) {
	switch {
	case key.CanInt():
		return p.then(uint64(key.Int())), true
	case key.CanUint():
		return p.then(key.Uint()), true
	case key.CanFloat():
		return p.then(math.Float64bits(key.Float() + 0)), !math.IsNaN(key.Float()) // -0 + 0 is 0
	}
	ok = true
	switch key.Kind() {
	case reflect.String:
		return p.thenName(key.String()), true
	case reflect.Bool:
		if key.Bool() {
			return p.then(1), true
		}
		return p.then(0), true
	case reflect.Interface:
		if !key.IsNil() {
			return p.thenName(key.Elem().Type().String()).thenKey(key.Elem())
		}
	case reflect.Array:
		for i := 0; ok && i < key.Len(); i++ {
			p, ok = p.thenKey(key.Index(i))
		}
	case reflect.Struct:
		for i := 0; ok && i < key.NumField(); i++ {
			p, ok = p.thenKey(key.Field(i))
		}
	default:
		ok = false
	}
	return p, ok
}
