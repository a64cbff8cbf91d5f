// Package must ends a test, or a program, at an error that it does not expect.
//
// It imports nothing.
package must

// T is what Go's tests and the property tests have in common.
type T interface {
	Helper()
	Fatal(args ...any)
}

// Do ends the test if err is not nil.
func Do(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Get returns value, and panics if err is not nil.
func Get[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}
