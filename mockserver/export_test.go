package mockserver

import (
	"testing"
	"time"
)

// Search is Explore, but returns its failure and the number of schedules tried.
func Search(t *testing.T, setup func(*testing.T, *Server) Checkout, options ...ExploreOption) (failure string, tried int) {
	s, err := newSearch(t, setup, options)
	if err != nil {
		return err.Error(), 0
	}
	failure = s.run()
	return failure, s.tried
}

func SetHangTimeout(d time.Duration) { hangTimeout = d }

// Replay runs one schedule of Search.
func Replay(t *testing.T, setup func(*testing.T, *Server) Checkout, schedule string, options ...ExploreOption) (failure string) {
	s, err := newSearch(t, setup, options)
	if err != nil {
		return err.Error()
	}
	return s.replay(schedule)
}
