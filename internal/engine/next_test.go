package engine

import "testing"

func TestNext(t *testing.T) {
	// The columns are the states that a step can be in after a reply.
	columns := [...]state{
		{},
		{doubt: true},
		{doubt: true, lookup: true},
		{doubt: true, lookup: true, spent: true},
		{lookup: true, spent: true},
		{doubt: true, lastTry: true},
	}
	type row = [len(columns)]move
	var (
		answered = row{stop, stop, stop, stop, stop, stop}
		failing  = row{resend, resend, resend, askThenStop, stop, stop}
		stuck    = row{stop, stop, askThenStop, askThenStop, stop, stop}
	)
	table := map[Meaning]row{
		Succeeded: answered, Declined: answered, NotExecuted: answered, KeyReused: answered,
		Retry: failing, Busy: failing,
		Processing: {resend, resend, resend, askThenStop, stop, resend},
		Broken:     {stop, stop, askThenResend, askThenStop, stop, stop},
		Doubt:      stuck, Refused: stuck, Rejected: stuck, Pending: stuck, Absent: stuck,
	}
	for meaning := Doubt; meaning <= Absent; meaning++ {
		want, ok := table[meaning]
		if !ok {
			t.Fatalf("meaning %d has no row", meaning)
		}
		for i, s := range columns {
			if s.last = meaning; s.next() != want[i] {
				t.Errorf("%+v: got move %d, want %d", s, s.next(), want[i])
			}
		}
	}
}
