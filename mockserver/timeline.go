package mockserver

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// maxTimeline is the most lines that a timeline shows.
const maxTimeline = 24

// String returns one line for a log, without the API key or the body.
func (r Request) String() string {
	return fmt.Sprintf("#%d %s", r.Number, r.describe())
}

func (r Request) describe() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s %s", dialect.Printable(r.Method), dialect.Printable(r.Path))
	if r.Key != "" && !strings.Contains(r.Path, "/keys/") {
		fmt.Fprintf(&b, " key=%s", dialect.Printable(r.Key))
	}
	if r.Reference != "" {
		fmt.Fprintf(&b, " reference=%s", dialect.Printable(r.Reference))
	}
	switch {
	case !r.Done:
		b.WriteString(" -> running")
	case r.Status == 0:
		b.WriteString(" -> not executed")
	default:
		fmt.Fprintf(&b, " -> %d", r.Status)
	}
	if r.Code != "" {
		b.WriteString(" " + r.Code)
	}
	if r.Replayed {
		b.WriteString(" replayed")
	}
	if r.EntryID != "" {
		b.WriteString(", money moved: " + dialect.Printable(r.EntryID))
	}
	if r.Fault != None && r.Fault != "" {
		fmt.Fprintf(&b, " [fault %s]", r.Fault)
	}
	return b.String()
}

// An event is a line of a timeline.
type event struct {
	time time.Time
	text string
}

// timeline lays out requests and other events in order of time. It folds runs of
// equal lines, and leaves out the middle of a long story.
func timeline(requests []Request, others []event) string {
	events := make([]event, 0, len(requests)+len(others))
	for _, r := range requests {
		events = append(events, event{r.Time, r.describe()})
	}
	events = append(events, others...)
	slices.SortStableFunc(events, func(a, b event) int { return a.time.Compare(b.time) })

	var lines []string
	for i := 0; i < len(events); {
		first, run := events[i], 0
		for ; i < len(events) && events[i].text == first.text; i++ {
			run++
		}
		line := fmt.Sprintf("%12s  %s", "+"+first.time.Sub(events[0].time).Round(time.Millisecond).String(), first.text)
		if run > 1 {
			line += fmt.Sprintf(" (%d times)", run)
		}
		lines = append(lines, line)
	}
	if extra := len(lines) - maxTimeline; extra > 0 {
		const head = maxTimeline / 2
		lines = slices.Replace(lines, head, head+extra+1, fmt.Sprintf("%12s  %d more lines", "...", extra+1))
	}
	return strings.Join(lines, "\n")
}
