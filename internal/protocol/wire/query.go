package wire

import (
	"errors"
	"fmt"
	"time"

	"github.com/copse/copse/internal/text"
)

// Check refuses a query that has no answer.
func (q *HistoryQuery) Check() error {
	switch since, until := q.Since.AsTime(), q.Until.AsTime(); {
	case q.Since != nil && q.Until != nil && since.After(until):
		return fmt.Errorf("the query's start, %s, is after its end, %s", since.Format(time.RFC3339Nano), until.Format(time.RFC3339Nano))
	case q.LastContribution && q.Task == "":
		return errors.New("a query for the last contribution needs a task")
	case q.Task != "":
		return text.CheckName("task's id", q.Task)
	}
	return nil
}
