package admin

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/copse/copse/internal/protocol/wire"
)

// A Snapshot is what the metrics are made from.
type Snapshot struct {
	Status *wire.JobStatus
	// Usage holds that of each running task, by id.
	Usage map[string]*wire.Usage
	// Outcomes counts the runs that have ended.
	Outcomes map[string]int
	// ProblemKinds lists all that a Status can have.
	ProblemKinds []string
}

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("copse_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{gauge(name, help, labels...).desc, prometheus.CounterValue}
}

// A collector describes nothing, which makes it one that Prometheus does not check in advance.
type collector func() Snapshot

func (collector) Describe(chan<- *prometheus.Desc) {}

func (snapshot collector) Collect(out chan<- prometheus.Metric) {
	var (
		info     = gauge("job_info", "Always 1.", "name", "state")
		problems = gauge("problems", "The problems that copse status would name.", "kind")
		ended    = counter("runs_ended_total", "Runs that have ended since the driver started.", "outcome")
		version  = gauge("group_version", "The group's current version.", "group")
		members  = gauge("group_members", "Its members that are not gone.", "group")
		minimum  = gauge("group_min_members", "The fewest members that it goes on with.", "group")
		spares   = gauge("group_spares", "The tasks that wait to join it.", "group")
		waited   = gauge("group_wait_seconds", "The longest that one of its members has now been waiting.", "group")
		steps    = counter("task_steps_total", "The steps that the task's program has committed.", "task", "group")
		sent     = counter("task_sent_bytes_total", "The bytes of values that it has sent.", "task")
		received = counter("task_received_bytes_total", "The bytes of values that it has received.", "task")
		inCalls  = counter("task_collective_seconds_total", "The time that it has spent in collectives.", "task")
		examples = counter("task_input_examples_total", "The examples that it has read.", "task")
		read     = counter("task_input_bytes_total", "The bytes that it has read from its inputs.", "task")
	)
	put := func(m metric, value float64, labels ...string) {
		// Labels come from protocol buffers, whose strings are valid.
		if sample, err := prometheus.NewConstMetric(m.desc, m.kind, value, labels...); err == nil {
			out <- sample
		}
	}
	s := snapshot()
	put(info, 1, s.Status.Job, s.Status.State)
	kinds := map[string]float64{}
	for _, p := range s.Status.Problems {
		kinds[p.Kind]++
	}
	for _, kind := range s.ProblemKinds {
		put(problems, kinds[kind], kind)
	}
	for outcome, n := range s.Outcomes {
		put(ended, float64(n), outcome)
	}
	for _, g := range s.Status.Groups {
		var present, longest float64
		for _, m := range g.Members {
			longest = max(longest, m.Waited.AsDuration().Seconds())
			if m.Departure == "" {
				present++
			}
		}
		put(version, float64(g.Version), g.Name)
		put(members, present, g.Name)
		put(minimum, float64(g.Min), g.Name)
		put(spares, float64(len(g.Spares)), g.Name)
		put(waited, longest, g.Name)
	}
	for id, u := range s.Usage {
		put(sent, float64(u.GetBytesSent()), id)
		put(received, float64(u.GetBytesReceived()), id)
		put(inCalls, u.GetCollectiveTime().AsDuration().Seconds(), id)
		for _, c := range u.GetContributions() {
			put(steps, float64(c.Steps), id, c.Group)
		}
		var rows, bytes uint64
		for _, input := range u.GetInputs() {
			rows, bytes = rows+input.Examples, bytes+input.Bytes
		}
		put(examples, float64(rows), id)
		put(read, float64(bytes), id)
	}
}

func metrics(snapshot func() Snapshot) http.Handler {
	// The registry is made for each scrape, so that a job which nobody scrapes pays nothing.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collector(snapshot), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}
