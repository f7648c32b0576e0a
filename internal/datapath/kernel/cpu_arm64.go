//go:build !purego

package kernel

// Every arm64 processor has NEON.
const hasVectors = true

// productInt64 is left to plain code, since NEON cannot multiply 64-bit integers.
var productInt64 vectorFunc
