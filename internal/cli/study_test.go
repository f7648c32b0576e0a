//go:build unix

package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (s builtExamples) testBgdStudy(t *testing.T) {
	text, err := os.ReadFile("../../examples/bgd/study.yaml")
	if err != nil {
		t.Fatal(err)
	}
	short := strings.NewReplacer("./examples/bgd", s.path("bgd"), "maxTrialCount: 24", "maxTrialCount: 2", "iterations=60", "iterations=8")
	file := filepath.Join(t.TempDir(), "study.yaml")
	if err := os.WriteFile(file, []byte(short.Replace(string(text))), 0o600); err != nil {
		t.Fatal(err)
	}
	var losses []float64
	for _, tasks := range []string{"1", "3"} {
		var result struct {
			Best struct {
				Parameters, Metrics map[string]float64
				Model               string
			}
			Trials []any
		}
		output := s.run(t, "copse", "study", "run", file, "-n", tasks, "--json", "--state", t.TempDir(), "--log-level", "warn")
		if err := json.Unmarshal([]byte(output), &result); err != nil {
			t.Fatalf("%v in:\n%s", err, output)
		}
		if _, err := os.Stat(result.Best.Model); err != nil || len(result.Trials) != 2 || result.Best.Parameters["rate"] == 0 {
			t.Fatalf("%v in:\n%s", err, output)
		}
		losses = append(losses, result.Best.Metrics["loss"])
	}
	if losses[0] == 0 || losses[0] != losses[1] { // to the six digits that are printed
		t.Errorf("the best losses of 1 and 3 tasks are %v", losses)
	}
}
