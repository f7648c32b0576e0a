package app

import (
	"encoding/json"
	"os"

	"charm.land/lipgloss/v2"
)

// Show prints text in as many of its colours as standard output takes.
func Show(text string) error {
	_, err := lipgloss.Print(text)
	return err
}

// PrintJSON prints a value with indentation.
func PrintJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
