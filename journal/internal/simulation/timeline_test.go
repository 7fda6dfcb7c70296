package simulation

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver"
)

// An event is a kind of thing that can happen, for the count of how often it did.
type event struct{ group, name string }

type counts map[event]int

func (w *world) count(group, name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events[event{group, name}]++
}

// A line is part of a timeline. It is formatted only if somebody is to read it.
type line struct {
	at     time.Duration
	format string
	args   []any
}

// note adds a line to an order's timeline, or with nil to those of all orders.
func (w *world) note(o *order, format string, args ...any) { w.noteAt(w.now(), o, format, args...) }

func (w *world) noteAt(at time.Duration, o *order, format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	lines := &w.lines
	if o != nil {
		lines = &o.lines
	}
	*lines = append(*lines, line{at, format, args})
}

func (w *world) timeline(o *order) string {
	lines := slices.Concat(o.lines, w.lines)
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.at, b.at) })
	var b strings.Builder
	last, repeats := "", 0
	for _, l := range lines {
		text := fmt.Sprintf(l.format, l.args...)
		if text == last {
			repeats++
			continue
		}
		if repeats > 0 {
			fmt.Fprintf(&b, "%16s  and the same %d more times\n", "", repeats)
		}
		fmt.Fprintf(&b, "%16s  %s\n", clock(l.at), text)
		last, repeats = text, 0
	}
	return b.String()
}

// clock shows a time since the world began, as in "2d 03:04:05.678".
func clock(t time.Duration) string {
	return fmt.Sprintf("%dd %s", t/day, time.Time{}.Add(t).Format("15:04:05.000"))
}

// An exchange is a request and what the mock sent back.
type exchange struct {
	request *http.Request
	status  int
	reply   []byte
	took    time.Duration
}

var gist = regexp.MustCompile(`"(?:status|cancelStatus|code|issue|type)": ?"([^"]+)"`)

func (x exchange) String() string {
	text := x.request.Method + " " + x.request.URL.RequestURI()
	if key := keyOf(x.request); key != "" {
		text += " key=" + key
	}
	if fault := x.request.Header.Get(mockserver.FaultHeader); fault != string(mockserver.None) {
		text += " [" + fault + "]"
	}
	if x.took >= time.Second {
		text += fmt.Sprintf(" after %v", x.took.Round(time.Second))
	}
	if x.status == 0 {
		return text + " -> no reply"
	}
	text += fmt.Sprint(" -> ", x.status)
	for _, match := range gist.FindAllSubmatch(x.reply, 4) {
		text += " " + string(match[1])
	}
	return text
}
