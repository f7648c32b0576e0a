package logging

import (
	"bytes"
	"encoding/json"

	"github.com/rs/zerolog"
)

// Detach returns a logger that passes its events on to a user's, and does not block
// when that one does. Flush the queue when done.
func Detach(log zerolog.Logger) (zerolog.Logger, *Queue) {
	q := &Queue{w: replayer{log}, direct: log}
	if !log.Log().Enabled() {
		return log, q
	}
	return zerolog.New(q).Level(log.GetLevel()), q
}

// A replayer logs again an event that is in JSON, since a Logger does not give its writer away.
type replayer struct{ log zerolog.Logger }

func (r replayer) Write(event []byte) (int, error) {
	var (
		level   = zerolog.NoLevel
		message string
		fields  []any
	)
	object := json.NewDecoder(bytes.NewReader(event))
	_, err := object.Token() // the opening brace
	for err == nil && object.More() {
		switch key, _ := object.Token(); key {
		case zerolog.LevelFieldName:
			err = object.Decode(&level)
		case zerolog.MessageFieldName:
			err = object.Decode(&message)
		default:
			var value json.RawMessage
			err = object.Decode(&value)
			fields = append(fields, key, value)
		}
	}
	r.log.WithLevel(level).Fields(fields).Msg(message)
	return len(event), err
}
