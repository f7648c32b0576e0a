//go:build unix

package manual

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
)

// commonImports are the packages besides Copse's public ones that a fragment may use.
var commonImports = []string{"context", "errors", "fmt", "os", "strconv", "testing", "time"}

// usualVariables have the same meaning throughout the manual, so their methods are checked too.
const usualVariables = "var (ctx context.Context; t *task.Task; g *groupcomm.Group; d *driver.Driver)\n"

// A pkg is one that a fragment may use, with the path of its compiled form.
type pkg struct{ name, path, export string }

var packages = sync.OnceValues(func() (all []pkg, err error) {
	args := []string{"list", "-export", "-f", "{{.Name}} {{.ImportPath}} {{.Export}}"}
	for _, dir := range []string{"codec", "driver", "groupcomm", "history", "task", "topology"} {
		args = append(args, module+"/"+dir+"/...")
	}
	out, err := exec.Command("go", append(args, commonImports...)...).Output()
	for line := range strings.Lines(string(out)) {
		if f := strings.SplitN(strings.TrimSpace(line), " ", 3); len(f) == 3 && !strings.Contains(f[1], "/internal/") {
			all = append(all, pkg{f[0], f[1], f[2]})
		}
	}
	return all, err
})

// withImports makes a file of declarations. The file's lines are numbered as theirs are.
func withImports(declarations string, all []pkg) string {
	header := "package main;"
	for _, p := range all {
		if regexp.MustCompile(`\b` + p.name + `\.[A-Z]`).MatchString(declarations) {
			header += fmt.Sprintf("import %q;", p.path)
		}
	}
	return header + declarations
}

// leftOut matches the errors that come of a fragment's being one.
var leftOut = regexp.MustCompile(`^undefined: \w+$|declared and not used|imported and not used|is not used$|^missing return$`)

// checkFragment takes declarations, or else statements.
func checkFragment(text string) error {
	all, err := packages()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", withImports(text+usualVariables, all), 0)
	if err != nil {
		file, err = parser.ParseFile(files, "", withImports("func _() error {"+text+"}\n"+usualVariables, all), 0)
	}
	if err != nil {
		return err
	}
	exports := map[string]string{}
	for _, p := range all {
		exports[p.path] = p.export
	}
	var problems error
	config := types.Config{
		Importer: importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }),
		Error: func(err error) {
			if e, ok := errors.AsType[types.Error](err); !ok || !leftOut.MatchString(e.Msg) {
				problems = errors.Join(problems, err)
			}
		},
	}
	_, _ = config.Check("main", files, []*ast.File{file}, nil) // config.Error gets every error
	return problems
}
