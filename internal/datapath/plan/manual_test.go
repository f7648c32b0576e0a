package plan_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// The manual's two files are laid over the source, which is otherwise as it is.
func TestTheManualsCollectiveTakesTwoFiles(t *testing.T) {
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, err := filepath.Abs("../../..")
	must(err)
	page, err := os.ReadFile(filepath.Join(root, "docs", "adding-a-collective.md"))
	must(err)
	files := regexp.MustCompile("(?s)Put this in `(.*?)`:\\s+```go(.*?)```").FindAllSubmatch(page, -1)
	if len(files) != 2 {
		t.Fatalf("the page has %d files", len(files))
	}
	replace := map[string]string{}
	for _, file := range files {
		source := filepath.Join(t.TempDir(), "source.go")
		must(os.WriteFile(source, file[2], 0o600))
		replace[filepath.Join(root, string(file[1]))] = source
	}
	overlay := filepath.Join(t.TempDir(), "overlay.json")
	data, err := json.Marshal(map[string]any{"Replace": replace})
	must(err)
	must(os.WriteFile(overlay, data, 0o600))
	run := func(verb string, args ...string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), "go", append([]string{verb, "-overlay", overlay}, args...)...)
		cmd.Dir = root
		return cmd.CombinedOutput()
	}

	if output, err := run("build", "./groupcomm"); err != nil {
		t.Errorf("the wrapper does not build: %v\n%s", err, output)
	}
	output, _ := run("test", "-vet=off", "-v", "-run", "EveryPlan|ProtocolVersion", "./internal/datapath/plan")
	for _, want := range []string{"--- PASS: TestEveryPlan (", "the definition of shift needs digest"} {
		if !bytes.Contains(output, []byte(want)) {
			t.Errorf("the tests do not say %q:\n%s", want, output)
		}
	}
}
