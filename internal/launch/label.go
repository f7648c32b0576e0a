package launch

import (
	"bytes"
	"encoding/json"
	"slices"
)

// A label marks a line of output as one task's. The line may lack its newline.
type label func(line []byte) []byte

var newline = []byte("\n")

func unlabelled(line []byte) []byte { return line }

func prefixed(id string) label {
	prefix := []byte(id + " | ")
	return func(line []byte) []byte { return slices.Concat(prefix, bytes.TrimSuffix(line, newline), newline) }
}

// asJSON adds a field to a line that is an object, and makes any other line the
// message of one.
func asJSON(id string) label {
	task, _ := json.Marshal(id) // any string can be marshalled
	return func(line []byte) []byte {
		var fields map[string]json.RawMessage
		if json.Unmarshal(line, &fields) != nil || fields == nil {
			message, _ := json.Marshal(string(bytes.TrimSuffix(line, newline)))
			fields = map[string]json.RawMessage{"message": message}
		}
		fields["task"] = task
		object, _ := json.Marshal(fields) // each value is known to be JSON
		return append(object, newline...)
	}
}
