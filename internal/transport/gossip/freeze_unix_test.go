//go:build unix

package gossip

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func TestFrozenTaskIsSilentUntilThawed(t *testing.T) {
	const asTask, frozenID = "GOSSIP_TEST_TASK", 9
	if os.Getenv(asTask) != "" {
		fmt.Println(run(t, config(frozenID), fast).Address())
		_, _ = io.Copy(io.Discard, os.Stdin) // until the test ends
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), asTask+"=1")
	if _, err := cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	var address string
	if _, err := fmt.Fscanln(stdout, &address); err != nil {
		t.Fatal(err)
	}
	signal := func(s syscall.Signal) {
		if err := cmd.Process.Signal(s); err != nil {
			t.Fatal(err)
		}
	}

	driver, tasks := job(t, 2)
	for range 3 { // first before it was ever seen, then as a member
		signal(syscall.SIGSTOP)
		driver.Watch(frozenID, address)
		awaitSilent(t, driver, frozenID)
		if tasks[0].Ping(frozenID, address) {
			t.Fatal("a frozen task answered")
		}
		signal(syscall.SIGCONT)
		awaitSilent(t, driver)
	}
}
