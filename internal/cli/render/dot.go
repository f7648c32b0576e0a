package render

import (
	"fmt"
	"strings"

	"github.com/copse/copse/internal/text"
)

// In a label, Graphviz acts on backslashes and on HTML's entities.
var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

func dotLabel(texts ...string) string {
	for i, text := range texts {
		texts[i] = dotEscaper.Replace(Line(text))
	}
	return `"` + strings.Join(texts, `\n`) + `"`
}

// DOT returns the view in Graphviz's language, with a box for each group and each host.
func (s Status) DOT() string {
	var b strings.Builder
	title := []string{"job " + s.Job + ": " + s.State}
	for _, p := range s.Problems[:min(len(s.Problems), maxProblems)] {
		title = append(title, text.FirstLine(p.Text))
	}
	fmt.Fprintf(&b, "digraph job {\n\tlabel=%s; labelloc=t; fontname=Helvetica;\n", dotLabel(title...))
	b.WriteString("\tnode [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=Helvetica];\n\tedge [arrowhead=none];\n")
	for i, g := range s.Groups {
		fmt.Fprintf(&b, "\tsubgraph cluster_%d {\n\t\tlabel=%s;\n", i, dotLabel("group "+g.Name+": "+g.State+summary(g)))
		clusters := map[string]int{}
		for rank, m := range g.Members {
			if _, known := clusters[m.Host]; !known {
				clusters[m.Host] = len(clusters)
				fmt.Fprintf(&b, "\t\tsubgraph cluster_%d_%d { label=%s; style=dashed; }\n", i, clusters[m.Host], dotLabel(m.Host))
			}
			name, look := m.Id, ""
			if m.Id == g.Leader {
				name, look = name+" (leader)", ", penwidth=2"
			}
			if m.AtFault || m.State == "silent" {
				look += ", fillcolor=mistyrose, color=red3"
			} else if m.State == "waiting" {
				look += ", fillcolor=lemonchiffon"
			}
			fmt.Fprintf(&b, "\t\tsubgraph cluster_%d_%d { m%d_%d [label=%s%s]; }\n", i, clusters[m.Host], i, rank,
				dotLabel(name, fmt.Sprint("step ", m.Step), activity(m)), look)
		}
		for rank, m := range g.Members {
			if m.Parent >= 0 {
				fmt.Fprintf(&b, "\t\tm%d_%d -> m%d_%d;\n", i, m.Parent, i, rank)
			}
		}
		for n, id := range g.Spares {
			fmt.Fprintf(&b, "\t\ts%d_%d [label=%s, style=\"rounded,dotted\"];\n", i, n, dotLabel(id, "waiting to join"))
		}
		b.WriteString("\t}\n")
	}
	return b.String() + "}\n"
}
