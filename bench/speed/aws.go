package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/google/uuid"
)

// openAWS runs the AWS SDK's adaptive retryer around a pooled client, calling
// it in the order in which the SDK's own middleware does.
func openAWS(srv serverAddress) (payFunc, error) {
	hc := &http.Client{Transport: newPool(), Timeout: 10 * time.Second}
	retryer := retry.NewAdaptiveMode(func(o *retry.AdaptiveModeOptions) {
		o.StandardOptions = append(o.StandardOptions, func(o *retry.StandardOptions) {
			o.MaxAttempts = 11
			o.Retryables = append(o.Retryables, retry.RetryableHTTPStatusCode{Codes: map[int]struct{}{http.StatusConflict: {}}})
		})
	})
	return func(ctx context.Context, reference string, metadata map[string]string) error {
		body, err := json.Marshal(newPaymentRequest(reference, metadata))
		if err != nil {
			return err
		}
		key, returnRetryToken := uuid.NewString(), func(error) error { return nil }
		for attempt := 1; ; attempt++ {
			returnAttemptToken, err := retryer.GetAttemptToken(ctx)
			if err != nil {
				return err
			}
			failure := post(ctx, hc, srv.URL, key, body)
			if err := errors.Join(returnRetryToken(failure), returnAttemptToken(failure)); err != nil {
				return err
			}
			if failure == nil || !retryer.IsErrorRetryable(failure) || attempt == retryer.MaxAttempts() {
				return failure
			}
			if returnRetryToken, err = retryer.GetRetryToken(ctx, failure); err != nil {
				return errors.Join(failure, err)
			}
			delay, err := retryer.RetryDelay(attempt, failure)
			if err != nil {
				return err
			}
			select {
			case <-time.After(delay):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}, nil
}

// HTTPStatusCode lets the AWS retryer read the status.
func (e statusError) HTTPStatusCode() int { return int(e) }

// ErrorCode names a 429 as the AWS retryer knows it.
func (e statusError) ErrorCode() string {
	if e == http.StatusTooManyRequests {
		return "TooManyRequestsException"
	}
	return http.StatusText(int(e))
}
