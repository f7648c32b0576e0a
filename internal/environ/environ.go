// Package environ names the variables through which a task is told of its job.
package environ

// The variables.
const (
	Driver = "COPSE_DRIVER"
	Job    = "COPSE_JOB"
	Secret = "COPSE_SECRET"
	TaskID = "COPSE_TASK_ID"
	Link   = "COPSE_LINK"
	// LogFormat and LogLevel set up the log of task.Main.
	LogFormat = "COPSE_LOG_FORMAT"
	LogLevel  = "COPSE_LOG_LEVEL"
	// Reported is set by a launcher that shows the driver's account of failures,
	// which the task then need not repeat.
	Reported = "COPSE_REPORTED"
)

// DefaultJob is the name of a job that was given none.
const DefaultJob = "job"

// ForTask returns the KEY=VALUE entries that make a process a task of a job.
func ForTask(id, job, address, secret, link string) []string {
	return []string{Driver + "=" + address, Job + "=" + job, Secret + "=" + secret, TaskID + "=" + id, Link + "=" + link}
}
