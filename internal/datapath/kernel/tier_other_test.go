//go:build !amd64 || purego

package kernel

func eachTier[T runner[T]](t T, f func(T)) { t.Run("fastest", f) }
