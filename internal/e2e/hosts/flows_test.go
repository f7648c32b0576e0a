//go:build cluster && linux

package hosts

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"testing"
)

var flowLine = regexp.MustCompile(`:(\d+) +\S+:(\d+) .*bytes_sent:(\d+)`)

// A flow is a connection's ports, as one end sees them.
type flow struct{ local, remote string }

// awaitFlows waits until n of the host's connections have carried part of a large value,
// and returns the one that has sent least.
func (h *host) awaitFlows(n, members int, nodes []*process) flow {
	h.lab.t.Helper()
	for range 100 {
		awaitSteps(members, nodes...)
		sent := map[flow]int{}
		for _, match := range flowLine.FindAllStringSubmatch(h.sh("ss -HOtin"), -1) {
			if bytes, _ := strconv.Atoi(match[3]); bytes >= large/4 {
				sent[flow{match[1], match[2]}] = bytes
			}
		}
		if len(sent) == n {
			return slices.MinFunc(slices.Collect(maps.Keys(sent)), func(a, b flow) int { return cmp.Compare(sent[a], sent[b]) })
		}
	}
	h.lab.t.Fatalf("%s has not %d large flows:\n%s", h.name, n, h.sh("ss -tin"))
	return flow{}
}

func TestEveryTaskSendsOnFourFlowsThroughAFirewall(t *testing.T) {
	t.Parallel()
	for _, tasks := range []int{1, 2} {
		t.Run(fmt.Sprint(tasks, " on each host"), func(t *testing.T) {
			l := newLab(t, 2)
			for _, h := range l.hosts {
				h.firewall("tcp dport 7420 accept", "meta l4proto { tcp, udp } th dport 7500-7519 accept")
			}
			nodes := l.run(fmt.Sprint("--ports 7500-7519 -n ", tasks), append(l.endless(), "-allreduce", largeFlag)...)
			for _, h := range l.hosts {
				h.awaitFlows(4*tasks, 2*tasks, nodes)
			}
			l.stop()
			succeed(nodes...)
			l.checkUndisturbed(nodes)
		})
	}
}

func TestOneFlowThatVanishesCostsOnlyAVersion(t *testing.T) {
	l := newIdleLab(t, 2)
	nodes := l.run("--min 1", append(l.endless(), "-allreduce", largeFlag)...)
	last := l.hosts[0].awaitFlows(4, 2, nodes)
	l.hosts[0].filter(fmt.Sprintf("tcp sport %s tcp dport %s drop", last.remote, last.local))
	l.timed("both went on", func() { nodes[0].await("version 2, group of 2\n") })
	l.stop()
	succeed(nodes...)
	l.checkHistory(nodes)
}

func TestHostsOfUnequalSizeAddUp(t *testing.T) {
	l := newLab(t, 3)
	var nodes []*process
	hostOf := []int{0, 1, 2, 2, 0, 2, 1, 2, 0, 2}
	for node, i := range hostOf {
		line := fmt.Sprintf("run --nodes %d --node %d -n 1 --head %s", len(hostOf), node, l.hosts[0].ip)
		nodes = append(nodes, l.hosts[i].copse(line, stepper, "-allreduce", strconv.Itoa(large+8)))
	}
	succeed(nodes...)
	for _, h := range l.hosts {
		_, out := h.traffic("eth0")
		h.checkBytes("out", out, 4.0/3)
	}
}
