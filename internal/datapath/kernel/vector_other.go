//go:build !(amd64 || arm64) || purego

package kernel

import "reflect"

func vectorFor(reflect.Type, Op) vectorFunc { return nil }
