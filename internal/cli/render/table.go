package render

// Table lines up rows of plain text.
func Table(rows [][]string) string {
	cells := make([][]cell, len(rows))
	for i, row := range rows {
		for _, text := range row {
			cells[i] = append(cells[i], cell{text: text})
		}
	}
	return table("", cells)
}
