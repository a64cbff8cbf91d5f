// Package arith reduces untyped buffers in the canonical order, for every
// element type. It may import internal/cast and internal/kernel.
package arith
