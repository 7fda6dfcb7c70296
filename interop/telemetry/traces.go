// Package telemetry holds recipes for OpenTelemetry traces and Prometheus
// metrics, and alerts.yml the alerts on them. Copy what you need.
package telemetry

import (
	"context"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/payonce/payonce"
)

// TraceAttempts returns a Config.OnAttempt that records each request as a span,
// under the span of the call's context.
func TraceAttempts(tracer trace.Tracer) func(context.Context, payonce.Attempt) {
	return func(ctx context.Context, a payonce.Attempt) {
		end := time.Now()
		_, span := tracer.Start(ctx, "payonce "+a.Operation,
			trace.WithSpanKind(trace.SpanKindClient),
			trace.WithTimestamp(end.Add(-a.Duration)), // the hook runs after the request
			trace.WithAttributes(
				attribute.String("payonce.reference", a.Reference),
				attribute.String("payonce.key", a.Key),
				attribute.Int("payonce.attempt", a.Number),
				attribute.String("payonce.request_id", a.RequestID),
			))
		if a.StatusCode != 0 {
			span.SetAttributes(attribute.Int("http.response.status_code", a.StatusCode))
		}
		if a.Err != nil {
			span.SetStatus(codes.Error, a.Err.Error())
		} else if a.StatusCode >= http.StatusInternalServerError {
			span.SetStatus(codes.Error, "")
		}
		span.End(trace.WithTimestamp(end))
	}
}
