package katib

import (
	"cmp"
	"path"
	"regexp"

	"github.com/copse/copse/driver/study"
	"github.com/copse/copse/internal/text/strictyaml"
)

const defaultMetricsPath = "/var/log/katib/metrics.log"

func readCollector(n *strictyaml.Node, c *study.Command) {
	collector, source := n.Field("collector"), n.Field("source")
	filter, place := source.Field("filter"), source.Field("fileSystemPath")
	c.Filters = filter.Field("metricsFormat").Texts()
	switch collector.Field("kind").Choice("StdOut", "File", "Push", "None") {
	case "File":
		place.Field("kind").Choice("File")
		c.Source = study.TextFile
		if place.Field("format").Choice("TEXT", "JSON") == "JSON" {
			c.Source = study.JSONFile
		}
		if file := cmp.Or(place.Field("path").Text(), defaultMetricsPath); !redirect(c, file) {
			place.Fail("has the metrics in %s, which the command and env do not mention. All trials would share that file: "+
				"pass its path to the program in an argument or in env, and Copse gives each trial its own", file)
		}
		place.Close()
	case "Push", "None":
		c.Source = study.Calls
	default:
		if !place.Empty() {
			place.Fail("needs a collector with kind: File")
		}
	}
	for _, part := range []*strictyaml.Node{collector, filter, source, n} {
		part.Close()
	}
}

// redirect moves the metrics file, which a container has to itself, into the trial's
// folder. It reports whether the command names that file, or else its folder.
func redirect(c *study.Command, file string) bool {
	c.File = path.Base(file)
	return replacePath(c, regexp.QuoteMeta(file), study.FolderReference+"/"+c.File) ||
		path.IsAbs(file) && path.Dir(file) != "/" && replacePath(c, regexp.QuoteMeta(path.Dir(file))+"/?", study.FolderReference)
}

// word is a stretch of an argument that may be a path.
const word = `[^\s=:,;'"<>|&()]`

// replacePath replaces a path wherever it is not part of a longer one.
func replacePath(c *study.Command, pattern, with string) (found bool) {
	words, whole := regexp.MustCompile(pattern+word+`*|`+word+`+`), regexp.MustCompile(`^`+pattern+`$`)
	for _, texts := range [][]string{c.Args, c.Env} {
		for i, text := range texts {
			texts[i] = words.ReplaceAllStringFunc(text, func(word string) string {
				if !whole.MatchString(word) {
					return word
				}
				found = true
				return with
			})
		}
	}
	return found
}
