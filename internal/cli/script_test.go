//go:build unix

package cli

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// patience turns a hang into a failure.
const patience = 45 * time.Second

func TestMain(m *testing.M) {
	_ = os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	testscript.Main(m, map[string]func(){"copse": func() { os.Exit(Main()) }, "actor": actor, "exhauster": exhauster, "reader": countLines, "parent": parent, "slow": stopSlowly})
}

// TestScripts runs testdata/*.txtar, with these commands besides testscript's:
//
//	start NAME COMMAND...     run in the background, with all output going to the file NAME
//	reap NAME STATUS          wait for it to exit with that status, or -1 for a signal
//	status STATUS COMMAND...  both at once, with the output in the file "output"
//	await FILE PATTERN        wait until the file matches, and put the first submatch in $MATCH
//	until PATTERN COMMAND...  run the command until its output, in the file "output", matches
//	fetch URL TOKEN           put the status and the body in the file "output"
//	signal NAME SIGNAL        signal a command, or the actor with that id
//	gone ID...                wait until those actors have exited
//	jsonlines FILE            every line is a JSON object
//	freeport                  put a port that is free on loopback in $PORT
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, privateHome(env.WorkDir)...)
			env.Values[commandsKey{}] = map[string]*command{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"start": plain(start), "reap": plain(reap), "await": plain(await), "signal": plain(sendSignal),
			"gone": plain(gone), "jsonlines": plain(jsonLines), "freeport": plain(freePort), "until": plain(until), "fetch": plain(fetch),
			"status": plain(func(ts *testscript.TestScript, args []string) {
				start(ts, append([]string{"output"}, args[1:]...))
				reap(ts, []string{"output", args[0]})
			}),
		},
	})
}

// privateHome keeps a test's jobs apart from the user's and from each other.
func privateHome(dir string) []string {
	return []string{"HOME=" + dir, "XDG_CACHE_HOME=" + filepath.Join(dir, "cache")}
}

func plain(run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		run(ts, args)
	}
}

type command struct {
	*exec.Cmd
	exited chan struct{}
}

type commandsKey struct{}

func commands(ts *testscript.TestScript) map[string]*command {
	return ts.Value(commandsKey{}).(map[string]*command)
}

func start(ts *testscript.TestScript, args []string) {
	output, err := os.Create(ts.MkAbs(args[0]))
	ts.Check(err)
	defer output.Close()
	c := &command{exec.Command(args[1], args[2:]...), make(chan struct{})}
	c.Dir, c.Stdout, c.Stderr, c.Env = ts.MkAbs("."), output, output, privateHome(ts.Getenv("WORK"))
	for _, name := range []string{"PATH", "GORACE", "GOCOVERDIR", "COPSE_SECRET"} {
		c.Env = append(c.Env, name+"="+ts.Getenv(name))
	}
	ts.Check(c.Start())
	go func() {
		defer close(c.exited)
		_ = c.Wait() // ProcessState has the result
	}()
	ts.Defer(func() {
		_ = c.Process.Kill()
		<-c.exited
	})
	commands(ts)[args[0]] = c
}

func reap(ts *testscript.TestScript, args []string) {
	c := commands(ts)[args[0]]
	select {
	case <-c.exited:
	case <-time.After(patience):
		ts.Fatalf("it is still running, and has written:\n%s", ts.ReadFile(args[0]))
	}
	if strconv.Itoa(c.ProcessState.ExitCode()) != args[1] {
		ts.Fatalf("it ended with %v, and has written:\n%s", c.ProcessState, ts.ReadFile(args[0]))
	}
}

const poll = 5 * time.Millisecond

func await(ts *testscript.TestScript, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[1])
	for begun := time.Now(); ; time.Sleep(poll) {
		text := ts.ReadFile(args[0])
		if match := pattern.FindStringSubmatch(text); match != nil {
			ts.Setenv("MATCH", match[min(1, len(match)-1)])
			return
		}
		if time.Since(begun) > patience {
			ts.Fatalf("no match in:\n%s", text)
		}
	}
}

func until(ts *testscript.TestScript, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for begun := time.Now(); ; time.Sleep(20 * poll) {
		start(ts, append([]string{"output"}, args[1:]...))
		<-commands(ts)["output"].exited
		text := ts.ReadFile("output")
		if pattern.MatchString(text) {
			return
		}
		if time.Since(begun) > patience {
			ts.Fatalf("no match in:\n%s", text)
		}
	}
}

func fetch(ts *testscript.TestScript, args []string) {
	request, err := http.NewRequest(http.MethodGet, args[0], nil)
	ts.Check(err)
	request.Header.Set("Authorization", "Bearer "+args[1])
	response, err := http.DefaultClient.Do(request)
	ts.Check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs("output"), append([]byte(response.Status+"\n"), body...), 0o600))
}

func sendSignal(ts *testscript.TestScript, args []string) {
	sig := unix.SignalNum("SIG" + args[1])
	if c := commands(ts)[args[0]]; c != nil {
		ts.Check(c.Process.Signal(sig))
		return
	}
	pid, err := strconv.Atoi(ts.ReadFile(args[0] + ".pid"))
	ts.Check(err)
	ts.Check(syscall.Kill(pid, sig))
}

// gone goes by the actors' locks, since an orphan may stay a zombie.
func gone(ts *testscript.TestScript, ids []string) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, id := range ids {
		lock := flock.New(ts.MkAbs(id+".lock"), flock.SetFlag(os.O_RDONLY))
		_, err := lock.TryLockContext(ctx, poll)
		ts.Check(err)
		ts.Check(lock.Close())
	}
}

func jsonLines(ts *testscript.TestScript, args []string) {
	for line := range strings.SplitSeq(strings.TrimSpace(ts.ReadFile(args[0])), "\n") {
		var object map[string]any
		if err := json.Unmarshal([]byte(line), &object); err != nil {
			ts.Fatalf("%q: %v", line, err)
		}
	}
}

func freePort(ts *testscript.TestScript, _ []string) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	ts.Check(err)
	ts.Setenv("PORT", strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	ts.Check(listener.Close())
}
