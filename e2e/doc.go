// Package e2e tests polaunch as its users meet it: the built binary, real
// processes and real signals. It has only tests.
//
// Every job that a test starts is checked for leftover processes when the test
// ends. Under -race the binary is built with the race detector too. Tests that
// need root or an outside program skip with a reason; with POLAUNCH_TEST_STRICT=1,
// as in CI, they fail instead.
package e2e
