// Package hosts tests the copse command on hosts made of network namespaces. It
// holds only tests, which need Linux, root, iproute2, nftables and tcpdump:
//
//	go test -tags cluster ./internal/e2e/hosts
package hosts
