package federated

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/copse/copse/groupcomm/federated/table"
)

// A Source is a file at a site. Path has slashes, and starts in the site's data folder.
type Source struct{ Site, Path string }

// String gives the source as SITE:PATH, or as SITE if the site is named after the file.
func (s Source) String() string {
	if path.Base(s.Site) == s.Path {
		return s.Site
	}
	return s.Site + ":" + s.Path
}

// Read returns the matrix whose rows are those of the sources, one after another. All must
// have the same columns, apart from those to exclude, which alone may hold text. Their order
// and letter case may differ; the matrix has those of the first source.
func (a *Analysis) Read(ctx context.Context, sources []Source, exclude ...string) (*Matrix, error) {
	if len(sources) == 0 {
		return nil, errors.New("there are no sources")
	}
	frames := &Matrix{analysis: a}
	for _, s := range sources {
		frames.parts = append(frames.parts, part{Source: s, id: a.newID()})
	}
	results, err := frames.each(ctx, func(_ int, p part) []Request { return []Request{{Kind: ReadFrame, ID: p.id, Name: p.Path}} })
	if err != nil {
		return nil, err
	}
	names := make([][]string, len(sources))
	for i, r := range results {
		schema := r[0].Schema
		for j, earlier := range sources[:i] {
			if earlier.Site == sources[i].Site && results[j][0].Schema.File == schema.File {
				return nil, fmt.Errorf("one file is listed twice, as %s and %s", earlier, sources[i])
			}
		}
		frames.parts[i].rows = schema.Rows
		if schema.Rows < 1 {
			return nil, fmt.Errorf("%s has no rows", sources[i])
		}
		for _, c := range schema.Columns {
			names[i] = append(names[i], c.Name)
		}
	}
	columns, places, err := align(sources, names, exclude)
	if err != nil {
		return nil, err
	}
	m, err := frames.derive(ctx, columns, func(i int, p part) Request {
		return Request{Kind: Execute, Name: "select", Inputs: []ID{p.id}, Value: row(places[i])}
	})
	if err != nil {
		return nil, err
	}
	return m, frames.Free(ctx)
}

// align returns the columns that the sources share, and where each source has them.
func align(sources []Source, names [][]string, exclude []string) (columns []string, places [][]float64, err error) {
	for _, name := range exclude {
		if !slices.ContainsFunc(names, func(own []string) bool { return find(own, name) >= 0 }) {
			return nil, nil, noColumn(name, names[0])
		}
	}
	kept := func(own []string) []string {
		return slices.DeleteFunc(slices.Clone(own), func(name string) bool { return find(exclude, name) >= 0 })
	}
	columns = kept(names[0])
	if len(columns) == 0 {
		return nil, nil, errors.New("every column is excluded")
	}
	places = make([][]float64, len(sources))
	for i, own := range names {
		if places[i], err = locate(own, columns); err != nil {
			return nil, nil, fmt.Errorf("%s lacks a column of %s: %w", sources[i], sources[0], err)
		}
		if _, err = locate(columns, kept(own)); err != nil {
			return nil, nil, fmt.Errorf("%s lacks a column of %s: %w", sources[0], sources[i], err)
		}
	}
	return columns, places, nil
}

// locate returns the places of the wanted names, as the instruction "select" takes them.
func locate(names, wanted []string) (places []float64, err error) {
	index := map[string]int{}
	for i, name := range names {
		index[table.Key(name)] = i
	}
	for _, name := range wanted {
		at, ok := index[table.Key(name)]
		if !ok {
			return nil, noColumn(name, names)
		}
		places = append(places, float64(at))
	}
	return places, nil
}

func find(names []string, name string) int {
	key := table.Key(name)
	return slices.IndexFunc(names, func(other string) bool { return table.Key(other) == key })
}

func noColumn(name string, names []string) error {
	const shown = 12
	if len(names) > shown {
		return fmt.Errorf("there is no column %q among %q and %d more", name, names[:shown], len(names)-shown)
	}
	return fmt.Errorf("there is no column %q among %q", name, names)
}
