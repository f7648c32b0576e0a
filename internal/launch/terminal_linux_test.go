package launch

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// startInShell runs a script in a shell that has job control and a terminal of its
// own. It returns the keyboard. In the script, $0 is the launcher's program.
func startInShell(t *testing.T, script string) (*os.File, taskListener) {
	t.Helper()
	t.Parallel()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	check(t, err)
	check(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	check(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	check(t, err)
	defer terminal.Close()

	cmd := exec.Command("bash", "-mc", script, self)
	t.Cleanup(func() {
		_ = keyboard.Close() // a hangup
		_ = cmd.Wait()
	})
	s := newTaskListener(t)
	cmd.Env = append(os.Environ(), s.env())
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	check(t, cmd.Start())
	return keyboard, s
}

func press(t *testing.T, keyboard *os.File, keys string) {
	t.Helper()
	_, err := keyboard.WriteString(keys)
	check(t, err)
}

func TestTypedLinesReachTheTaskOnlyInTheForeground(t *testing.T) {
	// The shell takes its line late, so that a launcher which wants it gets there first.
	keyboard, s := startInShell(t, `"$0" launcher & sleep 1; read -r line; [ "$line" = shell ] && fg`)
	task := s.next()
	press(t, keyboard, "shell\ntask\n")
	task.wantInput("task\n")
	press(t, keyboard, "\x04")
	task.wantInput("")
	task.do("exit 0")
}

func awaitState(t *testing.T, pid string, stopped bool) {
	t.Helper()
	for begun := time.Now(); time.Since(begun) < patience; time.Sleep(time.Millisecond) {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		check(t, err)
		if strings.Contains(string(stat), ") T ") == stopped {
			return
		}
	}
	t.Fatalf("process %s: want stopped to be %v", pid, stopped)
}

func (p *testTask) pid() string {
	p.do("pid")
	p.says.Scan()
	return p.says.Text()
}

func TestCtrlZSuspendsTheTasksUntilFg(t *testing.T) {
	keyboard, s := startInShell(t, `"$0" launcher; read -r; fg; read -r; fg`)
	task := s.next()
	task.do("child")
	pids := []string{s.next().pid(), task.pid()}
	for range 2 {
		press(t, keyboard, "\x1a")
		for _, pid := range pids {
			awaitState(t, pid, true)
		}
		awaitState(t, parentOf(t, pids[1]), true)
		press(t, keyboard, "\n")
		for _, pid := range pids {
			awaitState(t, pid, false)
		}
	}
	task.do("exit 0")
}

func parentOf(t *testing.T, pid string) string {
	t.Helper()
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	check(t, err)
	_, rest, _ := strings.Cut(string(stat), ") ")
	return strings.Fields(rest)[1]
}

func TestChaosFreezesAndThaws(t *testing.T) {
	p := startRun(t, Config{IDs: []string{"a"}, Chaos: time.Millisecond, ChaosFaults: []string{"freeze"}})
	task := p.next()
	pid := task.pid()
	p.driver.locked(func() { p.driver.expendable = []string{"a"} })
	awaitState(t, pid, true)
	p.signals <- syscall.SIGTERM
	task.wantSignal(syscall.SIGTERM) // which a frozen task could not report
	task.do("exit 0")
}
