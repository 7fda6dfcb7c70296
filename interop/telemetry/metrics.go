package telemetry

import (
	"context"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
)

// MeasureAttempts returns a Config.OnAttempt that counts and times requests. The
// status is "none" if no usable reply came. A reference is no label: each order would be a series.
func MeasureAttempts(registry prometheus.Registerer) func(context.Context, payonce.Attempt) {
	seconds := promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
		Name: "payonce_request_seconds", Help: "How long each request to the provider took.",
	}, []string{"operation", "status"})
	return func(_ context.Context, a payonce.Attempt) {
		status := strconv.Itoa(a.StatusCode)
		if a.Err != nil {
			status = "none"
		}
		seconds.WithLabelValues(a.Operation, status).Observe(a.Duration.Seconds())
	}
}

var (
	openDesc   = prometheus.NewDesc("payonce_open", "Attempts that are open, or whose result the shop has yet to hear.", []string{"state"}, nil)
	oldestDesc = prometheus.NewDesc("payonce_oldest_seconds", "The age of the oldest of them.", []string{"state"}, nil)
)

// Backlog is a collector that reads the journal at each scrape. Every replica reports the same numbers.
type Backlog struct{ Journal *journal.Journal }

// Describe implements prometheus.Collector.
func (Backlog) Describe(descs chan<- *prometheus.Desc) {
	descs <- openDesc
	descs <- oldestDesc
}

// Collect fails the scrape if the database does, since zeros would silence the alerts.
func (b Backlog) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	stats, err := b.Journal.Stats(ctx)
	if err != nil {
		metrics <- prometheus.NewInvalidMetric(openDesc, err)
		return
	}
	for state, backlog := range map[string]journal.Backlog{
		"in_doubt": stats.InDoubt, "pending": stats.Pending, "held": stats.Held, "untold": stats.Untold,
	} {
		metrics <- prometheus.MustNewConstMetric(openDesc, prometheus.GaugeValue, float64(backlog.Count), state)
		metrics <- prometheus.MustNewConstMetric(oldestDesc, prometheus.GaugeValue, backlog.Oldest.Seconds(), state)
	}
}
