package driver_test

import (
	"errors"
	"io"
	"testing"

	"github.com/rs/zerolog"

	"github.com/copse/copse/driver"
	"github.com/copse/copse/task"
)

func TestLogsThatBlockStopNoJob(t *testing.T) {
	reader, writer := io.Pipe()
	defer reader.Close()
	log := zerolog.New(writer)
	d := start(t, driver.Config{Tasks: 1, Log: log})
	config, err := task.ParseEnv(d.TaskEnv("a"))
	check(t, err)
	config.Log = log
	result := task.Run(limited(t), config, meet)
	d.TaskExited("a", result.Err)
	check(t, errors.Join(result.Err, d.Wait(limited(t)), d.Close()))
	_, err = reader.Read(make([]byte, 1)) // so something was logged
	check(t, err)
}
