//go:build cluster && linux

package schedulers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// shelfVariable names the folder with copse, kmeans and the result of a bare run.
// It is set only inside a sandbox.
const shelfVariable = "SCHEDULERS_TEST_SHELF"

var shelf = os.Getenv(shelfVariable)

func TestMain(m *testing.M) {
	if shelf == "" {
		var err error
		if shelf, err = os.MkdirTemp("", "schedulers"); err != nil {
			panic(err)
		}
		defer os.RemoveAll(shelf)
		if err := stock(); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func stock() error {
	for _, cmd := range []*exec.Cmd{
		exec.Command("go", "build", "-buildvcs=false", "-o", shelf, "../../../cmd/copse", "../../../examples/kmeans"),
		exec.Command(filepath.Join(shelf, "kmeans"), "-out", filepath.Join(shelf, bareResult)),
	} {
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
	}
	return os.Chmod(shelf, 0o755) // pods do not run as root
}

// sandboxed runs a test again in namespaces of its own. There it has no network
// but loopback, sees only its own processes, and leaves none behind.
func sandboxed(t *testing.T, test func(*testing.T)) {
	if os.Getenv(shelfVariable) != "" {
		run(t, "ip", "link", "set", "lo", "up")
		run(t, "ip", "address", "add", "127.0.0.2/8", "dev", "lo") // or getaddrinfo finds no IPv4
		run(t, "hostname", "localhost")
		run(t, "mount", "-t", "tmpfs", "tmpfs", "/run")
		run(t, "mount", "--bind", write(t, "/run/hosts", ""), "/etc/hosts")
		setHosts(t)
		test(t)
		return
	}
	cmd := exec.CommandContext(t.Context(), "unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child",
		"bash", "-c", `"$@"; exit`, "init", // which reaps orphans
		os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=3m", fmt.Sprint("-test.v=", testing.Verbose()))
	cmd.Env = []string{shelfVariable + "=" + shelf, "PATH=" + shelf + ":" + os.Getenv("PATH"), "HOME=/run"}
	out, err := cmd.CombinedOutput()
	if t.Logf("\n%s", out); err != nil {
		t.Fatal(err)
	}
}

// setHosts replaces the sandbox's /etc/hosts.
func setHosts(t *testing.T, lines ...string) {
	t.Helper()
	write(t, "/run/hosts", "127.0.0.1 localhost\n"+strings.Join(lines, "\n")+"\n")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

// write returns the path.
func write(t *testing.T, path, text string) string {
	t.Helper()
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
