// Package driver runs the part of a job that decides who is in each group. The
// copse command has a driver of its own; this package is for programs that
// declare their groups, roots and trees, or start their tasks by themselves.
//
// A program calls [Start], and then either [Driver.Launch], or for each process
// that it starts [Driver.TaskEnv] and [Driver.TaskExited], and finally
// [Driver.NoMoreTasks] and [Driver.Wait].
//
// The driver is off the data path: steps go on while it is down, until a failure
// or a newcomer needs it.
package driver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/copse/copse/internal/job/admin"
	"github.com/copse/copse/internal/job/store"
	"github.com/copse/copse/internal/protocol/commit"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/internal/text"
	"github.com/copse/copse/internal/text/logging"
	"github.com/copse/copse/internal/transport/control"
	"github.com/copse/copse/internal/transport/environ"
	"github.com/copse/copse/internal/transport/gossip"
	"github.com/copse/copse/internal/transport/handshake"
	"github.com/copse/copse/internal/transport/network"
)

// A Driver drives one job. Its methods are safe for concurrent use.
type Driver struct {
	config    Config // with its defaults filled in
	address   string // at which a task reaches it
	store     *store.Store
	logQueue  *logging.Queue
	execution *wire.Execution
	admin     *admin.Server
	gossip    *gossip.Node
	server    *control.Server
	life      context.Context
	end       context.CancelCauseFunc
	running   sync.WaitGroup
	// wake is signalled when the job has heard something.
	wake         chan struct{}
	closed       chan struct{}
	closeErr     error
	storeWarning sync.Once

	// flushing, mu and saving are taken in that order. saving keeps writes in the order in
	// which they began, and flushing keeps one flush from waiting for another under mu.
	flushing, saving sync.Mutex

	mu       sync.Mutex
	job      *job
	pending  bool // the job has heard something that is not yet acted on
	sessions map[uint64]*session
	// positions holds the first Peer.Position that each id has had.
	positions map[string]uint32
	// unsaved is what the history lacks, and lastEvent the number of the last that it has.
	unsaved   store.Additions
	lastEvent uint64
	// followers counts the launchers in other processes, and watchers those who read events.
	followers, watchers int
	// closing: Close has been called. sealed: nothing more may be stored.
	closing, sealed bool
	// acted is closed, and replaced, whenever the driver has acted.
	acted chan struct{}
}

var errClosed = errors.New("the driver is closed")

// Start starts a driver, which runs until ctx ends or it is closed.
func Start(ctx context.Context, c Config) (*Driver, error) {
	charter, err := c.charter()
	if _, kindErr := network.ParseLinkKind(c.Link); err != nil || kindErr != nil {
		return nil, cmp.Or(err, kindErr)
	}
	d := &Driver{
		config: c, wake: make(chan struct{}, 1), closed: make(chan struct{}),
		sessions: map[uint64]*session{}, positions: map[string]uint32{}, acted: make(chan struct{}),
	}
	d.config.Log, d.logQueue = logging.Detach(c.Log) // the job logs under mu
	d.life, d.end = context.WithCancelCause(ctx)
	if err := d.open(charter); err != nil {
		d.end(err)
		d.release()
		return nil, err
	}
	go func() {
		defer close(d.closed)
		var keeper sync.WaitGroup
		keeper.Go(d.keep)
		d.loop()
		keeper.Wait()
		d.release()
	}()
	return d, nil
}

func (d *Driver) open(charter charter) error {
	c := &d.config
	stored, err := d.openStore()
	if err != nil {
		return err
	}
	secretIsKnown := c.Secret != "" || stored.Job != nil
	if err := c.resume(stored.Job); err != nil {
		return err
	}
	if err := charter.admit(stored.Groups); err != nil {
		return fmt.Errorf("%s holds the state of a job whose %w", c.Dir, err)
	}
	keys, err := handshake.DeriveKeys(c.Secret, c.Job)
	if err = cmp.Or(err, text.CheckName("job's name", c.Job)); err != nil {
		return err
	}
	listener, site, err := c.listen(secretIsKnown)
	if err != nil {
		return err
	}
	bound := network.AddrOf(listener.Addr())
	if c.Address, d.address = bound.String(), bound.String(); bound.Addr().IsUnspecified() {
		d.address = netip.AddrPortFrom(site.IP, bound.Port()).String()
	}
	d.gossip, err = gossip.Start(gossip.Config{Job: c.Job, Key: keys.Gossip, Incarnation: mathrand.Uint64(), Site: site, Log: c.Log})
	if err != nil {
		_ = listener.Close()
		return err
	}

	stored.Job = cmp.Or(stored.Job, &wire.JobState{Name: c.Job, Secret: c.Secret, Execution: d.execution})
	stored.Job.Address, stored.Job.Id = c.Address, cmp.Or(stored.Job.Id, mathrand.Uint64())
	d.mu.Lock()
	defer d.mu.Unlock()
	d.job, d.pending = newJob(charter, stored, c.Log), true
	admins := (*adminService)(d)
	d.server = control.Serve(listener, keys.Control, c.Log, (*service)(d), admins)
	d.admin, err = admin.Start(admin.Config{
		Address: c.Admin, Former: stored.Job.AdminAddress, Host: site.IP, CertFile: c.AdminCert, KeyFile: c.AdminKey,
		Tokens: admin.TokensOf(keys), Service: admins, Snapshot: admins.snapshot, Log: c.Log,
	})
	if err != nil {
		d.end(err) // before anything is stored
		return err
	}
	stored.Job.AdminAddress = d.admin.Address
	for d.prune() {
		continue
	}
	for _, r := range d.job.runs {
		d.watch(r)
		d.probe(r)
	}
	d.act()
	return context.Cause(d.life)
}

func (c *Config) settings() network.Settings {
	return network.Settings{Network: c.Network, Ports: c.Ports, Advertise: c.Advertise}
}

// listen opens the driver's port, and chooses where it gossips.
func (c *Config) listen(secretIsKnown bool) (net.Listener, network.Site, error) {
	site, err := c.settings().Site()
	if err = cmp.Or(err, network.CheckAddress(c.Address)); err != nil {
		return nil, site, err
	}
	address, err := net.ResolveTCPAddr("tcp", c.Address)
	if err != nil {
		return nil, site, err
	}
	if !address.IP.IsLoopback() && !secretIsKnown {
		return nil, site, fmt.Errorf("listening at %s, beyond loopback, needs a secret that the tasks know too: "+
			"make one with copse secret, and give it with --secret-file or $%s", c.Address, environ.Secret)
	}
	ip := network.AddrOf(address).Addr()
	if (!ip.IsValid() || ip.IsUnspecified()) && c.Network == "" {
		ip = c.outward(address.Port)
	}
	if site = site.Or(ip); address.IP == nil && site.IP.Is6() {
		address.IP = net.IPv6unspecified // without 127.0.0.1, Go would choose IPv4 alone
	}
	listener, err := net.ListenTCP("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		err = fmt.Errorf("%w; choose another port, with --head HOST:PORT or --listen", err)
	}
	return listener, site, err
}

// callTime is for a node that was started together with the driver to call it.
const callTime = 3 * time.Second

// outward returns this host's address on the other nodes' network. If it has
// several, their first call tells which that is.
func (c *Config) outward(port int) netip.Addr {
	local := network.Local()
	if !local.Ambiguous() || port == 0 {
		return local.Outward()
	}
	called := network.CalledAt(port, callTime)
	ip := local.Outward(called)
	if ip != called {
		c.Log.Warn().Msgf("taking %v for this host's address; if other hosts cannot reach that, choose with --network among: %v", ip, local)
	}
	return ip
}

// resume fills in the job's identity: from its stored state, if it has one.
func (c *Config) resume(stored *wire.JobState) error {
	if stored != nil {
		switch {
		case c.Job != "" && c.Job != stored.Name:
			return fmt.Errorf("%s holds the state of job %q, not %q", c.Dir, stored.Name, c.Job)
		case c.Secret != "" && c.Secret != stored.Secret:
			return fmt.Errorf("%s holds the state of a job with another secret", c.Dir)
		case c.Address == "" || strings.HasSuffix(c.Address, ":0"):
			c.Address = stored.Address // where its tasks look for it
		}
		c.Job, c.Secret = stored.Name, stored.Secret
	}
	c.Job, c.Secret, c.Address = cmp.Or(c.Job, environ.DefaultJob), cmp.Or(c.Secret, rand.Text()), cmp.Or(c.Address, "127.0.0.1:0")
	return nil
}

func (d *Driver) loop() {
	ticks := time.NewTicker(commit.TickInterval)
	defer ticks.Stop()
	for {
		select {
		case <-d.life.Done():
			return
		case <-ticks.C:
			missed := d.gossip.Silent()
			d.mu.Lock()
			d.job.tick(missed)
			d.pending = true
			d.act()
			d.mu.Unlock()
		case <-d.wake:
			// Whatever has come in meanwhile shares one write to disk.
			d.mu.Lock()
			d.act()
			d.mu.Unlock()
		}
	}
}

func (d *Driver) release() {
	d.mu.Lock() // whoever is acting has done so after this, and nobody starts to
	if d.admin != nil && !d.pending {
		d.job.recordAllProgress(0)
		d.save(store.State{})
	}
	d.sealed = true
	d.mu.Unlock()
	if d.admin != nil {
		d.admin.Close()
	}
	if d.server != nil {
		d.server.Close()
	}
	if d.store != nil {
		d.closeErr = d.store.Close()
	}
	d.running.Wait()
	if d.gossip != nil {
		d.gossip.Close()
	}
	d.logQueue.Flush()
}

// tell gives the job an event. The loop acts on it.
func (d *Driver) tell(event func(*job)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	event(d.job)
	d.stir()
}

// stir has the loop act. The caller holds mu.
func (d *Driver) stir() {
	d.pending = true
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// do gives the job an event, and returns once what follows from that is stored.
func (d *Driver) do(ctx context.Context, event func(*job) error) (err error) {
	if d.tell(func(j *job) { err = event(j) }); err != nil {
		return err
	}
	return d.await(ctx, func() bool { return !d.pending && d.life.Err() == nil })
}

// act does what the job has decided. If another driver could take over, nothing is
// announced before it is stored. If not, only a farewell waits for the disk, and
// the rest of the history is stored with the next flush. The caller holds mu.
func (d *Driver) act() {
	if !d.pending || d.life.Err() != nil {
		return
	}
	d.pending = false
	effects := d.job.ready()
	if d.collect(); d.resumes() && !effects.store.Empty() {
		d.save(effects.store)
	}
	d.post(effects.send)
	if len(effects.farewells) > 0 || d.job.endRecorded {
		d.save(store.State{})
		d.post(effects.farewells)
	}
	for _, incarnation := range effects.forget {
		d.gossip.Forget(incarnation)
	}
	d.signal()
}

// post sends nothing once a save has failed. The caller holds mu.
func (d *Driver) post(letters []letter) {
	for _, l := range letters {
		if s := d.sessions[l.to]; s != nil && d.life.Err() == nil {
			s.post(l)
		}
	}
}

// signal wakes those who await. The caller holds mu.
func (d *Driver) signal() {
	close(d.acted)
	d.acted = make(chan struct{})
}

// await blocks until ready, which runs under mu, is true.
func (d *Driver) await(ctx context.Context, ready func() bool) error {
	for {
		d.mu.Lock()
		d.act()
		done, acted := ready(), d.acted
		d.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-acted:
		case <-ctx.Done():
			return ctx.Err()
		case <-d.life.Done():
			return context.Cause(d.life)
		}
	}
}

// Job returns the job's name.
func (d *Driver) Job() string { return d.config.Job }

// Address returns the address at which tasks reach the driver. If it listens at
// every address, this is the one on its Network, or else that which another host called.
func (d *Driver) Address() string { return d.address }

// Secret returns the job's secret.
func (d *Driver) Secret() string { return d.config.Secret }

// Wait returns the job's outcome, once its tasks have ended, and either its
// groups have too or there will be no more tasks. A job succeeds if in each
// group the last leader, and at least the minimum of the last members, finished.
// Otherwise the error tells the first cause, and not what followed from it.
//
// Wait also outlasts any copse run that has added tasks, since one that is only
// starting needs the driver to tell it that the job is over.
func (d *Driver) Wait(ctx context.Context) error {
	var verdict error
	err := d.await(ctx, func() bool {
		done := d.job.done() && !d.pending && d.followers == 0
		if done {
			verdict = d.job.verdict()
		}
		return done
	})
	d.logQueue.Flush()
	return cmp.Or(err, verdict)
}

// Close stops the driver and frees all that it holds. It does not stop the tasks:
// those that need a driver wait for one to be started on the same folder.
func (d *Driver) Close() error {
	d.tell(func(*job) { d.closing = true })
	ctx, cancel := context.WithTimeout(d.life, lastWords)
	defer cancel()
	_ = d.await(ctx, func() bool {
		d.save(store.State{})
		return d.watchers == 0
	})
	d.end(errClosed)
	<-d.closed
	return d.closeErr
}
