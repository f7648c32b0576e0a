package gossip

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/copse/copse/internal/transport/network"
)

const (
	driverID = 1000
	patience = 30 * time.Second
)

var fast = tuning{probe: 40 * time.Millisecond, ack: 20 * time.Millisecond, join: 100 * time.Millisecond, clusterSize: 4}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func config(incarnation uint64) Config {
	return Config{
		Job:         strings.Repeat("j", 128),
		Key:         [32]byte{1},
		Incarnation: incarnation,
		Site:        network.Loopback,
		Log:         zerolog.Nop(),
	}
}

func run(t *testing.T, c Config, tuning tuning) *Node {
	t.Helper()
	n, err := start(c, tuning)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Close)
	return n
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (n *Node) sees(incarnation uint64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	t := n.targets[nodeName(incarnation)]
	return t != nil && t.cluster.alive[nodeName(incarnation)]
}

func watch(t *testing.T, driver, task *Node) {
	t.Helper()
	driver.Watch(task.config.Incarnation, task.Address())
	eventually(t, "the driver sees the task", func() bool { return driver.sees(task.config.Incarnation) })
}

// job starts a driver and tasks with the incarnations 0 to size-1.
func job(t *testing.T, size uint64) (driver *Node, tasks []*Node) {
	t.Helper()
	driver = run(t, config(driverID), fast)
	for i := range size {
		tasks = append(tasks, run(t, config(i), fast))
		watch(t, driver, tasks[i])
	}
	return driver, tasks
}

func awaitSilent(t *testing.T, driver *Node, want ...uint64) {
	t.Helper()
	eventually(t, "just the lost tasks are silent", func() bool { return slices.Equal(driver.Silent(), want) })
}

// mute listens as a frozen process does: connects succeed, and nothing answers.
func mute(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func TestVanishedTasksAreSilentUntilForgotten(t *testing.T) {
	driver, tasks := job(t, 9)
	for _, i := range []int{8, 0, 5, 1} {
		tasks[i].Close()
	}
	awaitSilent(t, driver, 0, 1, 5, 8)
	driver.Watch(5, tasks[5].Address()) // changes nothing
	driver.Forget(1)
	driver.Forget(1)
	driver.Forget(77)
	awaitSilent(t, driver, 0, 5, 8)
}

func TestTasksThatCannotBeJoinedAreSilent(t *testing.T) {
	driver, tasks := job(t, 1)
	driver.Watch(1, "no address")
	driver.Watch(2, tasks[0].Address()) // as when a port is reused
	want := []uint64{1, 2}
	for i := range uint64(2 * joiners) {
		driver.Watch(10+i, mute(t).Addr().String())
		want = append(want, 10+i)
	}
	awaitSilent(t, driver, want...)
	watch(t, driver, run(t, config(3), fast)) // the retries do not shut a newcomer out
}

func TestStrangersNeverGetIn(t *testing.T) {
	for name, change := range map[string]func(*Config){
		"key":      func(c *Config) { c.Key[31]++ },
		"zero key": func(c *Config) { c.Key = [32]byte{} },
		"job":      func(c *Config) { c.Job = c.Job[1:] + "k" },
		"no job":   func(c *Config) { c.Job = "" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			driver, tasks := job(t, 1)
			c := config(7)
			change(&c)
			stranger := run(t, c, fast)
			driver.Watch(7, stranger.Address())
			stranger.Watch(0, tasks[0].Address())
			awaitSilent(t, driver, 7)
			awaitSilent(t, stranger, 0)
			if driver.Ping(7, stranger.Address()) || stranger.Ping(0, tasks[0].Address()) {
				t.Error("a ping was answered")
			}
			if n := stranger.self.list.NumMembers(); n != 1 {
				t.Errorf("the stranger knows %d nodes", n)
			}
		})
	}
}

func TestPing(t *testing.T) {
	a, b := run(t, config(1), fast), run(t, config(2), fast)
	eventually(t, "an unknown node answers", func() bool { return a.Ping(2, b.Address()) })
	eventually(t, "a node answers itself", func() bool { return a.Ping(1, a.Address()) })
	if a.Ping(3, b.Address()) {
		t.Error("another incarnation answered")
	}
	if a.Ping(2, "no address") {
		t.Error("a malformed address answered")
	}
	b.Close()
	if a.Ping(2, b.Address()) {
		t.Error("a closed node answered")
	}
}

func TestIPv6(t *testing.T) {
	l, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("this host has no IPv6 loopback")
	}
	l.Close()
	a, b := config(1), config(2)
	a.Site.IP, b.Site.IP = netip.IPv6Loopback(), netip.IPv6Loopback()
	driver, task := run(t, a, fast), run(t, b, fast)
	watch(t, driver, task)
	eventually(t, "the driver answers", func() bool { return task.Ping(1, driver.Address()) })
}

func TestClustersStayApart(t *testing.T) {
	driver := run(t, config(driverID), fast)
	var tasks []*Node
	for i := range uint64(3 * fast.clusterSize) {
		task := run(t, config(i), fast)
		watch(t, driver, task)
		for _, other := range tasks { // while there is news to ride on the pings
			task.Ping(other.config.Incarnation, other.Address())
		}
		task.Ping(driverID, driver.Address())
		tasks = append(tasks, task)
	}
	// The pings have also used up news that the clusters needed.
	for _, task := range tasks {
		eventually(t, "a task knows its cluster", func() bool { return task.self.list.NumMembers() > fast.clusterSize })
		if n := task.self.list.NumMembers(); n > fast.clusterSize+1 {
			t.Errorf("task %d knows %d nodes", task.config.Incarnation, n)
		}
	}
	if n := driver.self.list.NumMembers(); n != 1 {
		t.Errorf("the driver's own node knows %d nodes", n)
	}
}

func TestSeedMakesUpForLostNews(t *testing.T) {
	// Tasks that neither probe nor gossip hear only the seed, which repeats the news
	// of a newcomer three times, to more tasks than that.
	large, mum := fast, fast
	large.clusterSize, mum.probe = standard.clusterSize, 0
	driver := run(t, config(driverID), large)
	var tasks []*Node
	for i := range uint64(large.clusterSize) {
		tasks = append(tasks, run(t, config(i), mum))
		watch(t, driver, tasks[i])
	}
	for _, task := range tasks {
		eventually(t, "a task knows its cluster", func() bool { return task.self.list.NumMembers() == large.clusterSize+1 })
	}
}

func TestRestartedDriverTakesTasksBack(t *testing.T) {
	old, tasks := job(t, 6)
	old.Close()
	driver := run(t, config(driverID+1), fast)
	for _, task := range slices.Backward(tasks) { // into other clusters
		watch(t, driver, task)
	}
	tasks[2].Close()
	awaitSilent(t, driver, 2)
}

func TestReplacedTasksLeaveNothingBehind(t *testing.T) {
	driver, tasks := job(t, 2)
	for i := range uint64(20) {
		task := run(t, config(10+i), fast)
		watch(t, driver, task)
		task.Close()
		driver.Forget(10 + i)
	}
	eventually(t, "only the living are listed", func() bool {
		if tasks[0].self.list.NumMembers() > 3 {
			return false
		}
		driver.mu.Lock()
		defer driver.mu.Unlock()
		return !slices.ContainsFunc(driver.clusters, (*cluster).listsForgotten)
	})
	if driver.Watch(99, "no address"); driver.targets[nodeName(99)].cluster != driver.clusters[0] {
		t.Error("the first cluster's room is not used again")
	}
	driver.Forget(99)
	awaitSilent(t, driver)
}

func TestCloseEndsJoinsAndConnections(t *testing.T) {
	endless := fast
	endless.join = time.Hour
	driver := run(t, config(driverID), endless)
	inbound, err := net.Dial("tcp", driver.Address())
	if err != nil {
		t.Fatal(err)
	}
	defer inbound.Close()
	frozen := mute(t)
	for i := range uint64(3 * joiners) {
		driver.Watch(i, frozen.Addr().String())
	}
	outbound, err := frozen.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer outbound.Close()

	driver.Close()
	for _, conn := range []net.Conn{inbound, outbound} {
		_ = conn.SetDeadline(time.Now().Add(patience))
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("a connection outlived Close")
		}
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(b []byte) (int, error) {
	f(b)
	return len(b), nil
}

func TestCloseDuringUse(t *testing.T) {
	descriptors := func() int {
		entries, _ := os.ReadDir("/proc/self/fd") // none, other than on Linux
		return len(entries)
	}
	run(t, config(0), fast).Close() // the runtime's poller keeps descriptors of its own
	before := descriptors()

	var lines, closed atomic.Int32
	c := config(driverID)
	c.Log = zerolog.New(writerFunc(func(line []byte) {
		lines.Add(1)
		if closed.Load() > 0 || !strings.Contains(string(line), `"level":"debug"`) {
			t.Errorf("logged after Close, or not at debug level: %s", line)
		}
	}))
	driver, task := run(t, c, fast), run(t, config(1), fast)
	watch(t, driver, task)
	task.Close()
	var users sync.WaitGroup
	for i := range uint64(4) {
		users.Go(func() {
			for closed.Load() == 0 {
				driver.Watch(2+i, task.Address())
				driver.Ping(1, task.Address())
				driver.Silent()
				driver.Forget(2 + i)
			}
		})
	}
	eventually(t, "memberlist logs", func() bool { return lines.Load() > 20 })
	driver.Close()
	closed.Add(1)
	users.Wait()
	driver.Watch(9, task.Address())
	if driver.Ping(driverID, driver.Address()) {
		t.Error("a closed node pinged")
	}
	goleak.VerifyNone(t)
	if after := descriptors(); after > before {
		t.Errorf("%d descriptors before, %d after", before, after)
	}
}

func TestStartRefuses(t *testing.T) {
	for name, change := range map[string]func(*Config){
		"no IP":       func(c *Config) { c.Site.IP = netip.Addr{} },
		"unspecified": func(c *Config) { c.Site.IP = netip.IPv4Unspecified() },
		"zone":        func(c *Config) { c.Site.IP = netip.IPv6Loopback().WithZone("lo") },
		"long job":    func(c *Config) { c.Job = strings.Repeat("j", 256) },
	} {
		c := config(1)
		change(&c)
		if n, err := Start(c); err == nil {
			n.Close()
			t.Errorf("%s: no error", name)
		}
	}
}

func BenchmarkStartAndClose(b *testing.B) {
	for b.Loop() {
		n, err := Start(config(1))
		if err != nil {
			b.Fatal(err)
		}
		n.Close()
	}
}
