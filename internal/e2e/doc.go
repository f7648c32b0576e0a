// Package e2e tests whole jobs, with a process for the driver and for each task,
// and with real signals. It has only tests.
//
// Two of them are short by default, and take a flag for the full measure:
//
//	go test ./internal/e2e -v -run KillStorm -kills 1000
//	go test ./internal/e2e -v -run FlatOut -compute 1m
package e2e
