package console

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/payonce/payonce/journal"
)

// choosePeriod offers last month.
func (v visit) choosePeriod() error {
	now := time.Now().In(v.Location)
	lastDay := now.AddDate(0, 0, -now.Day())
	v.render(http.StatusOK, "export", "Export", struct{ From, To, Zone string }{
		lastDay.Format("2006-01") + "-01", lastDay.Format(time.DateOnly), v.Location.String()})
	return nil
}

// period returns the bounds of the days that the query names. Both days are included.
func (v visit) period() (from, last time.Time, err error) {
	if from, err = time.ParseInLocation(time.DateOnly, strings.TrimSpace(v.query("from")), v.Location); err == nil {
		last, err = time.ParseInLocation(time.DateOnly, strings.TrimSpace(v.query("to")), v.Location)
	}
	switch {
	case err != nil:
		err = problem{http.StatusBadRequest, "The period needs a first and a last day, each written like 2027-01-31."}
	case last.Before(from):
		err = problem{http.StatusBadRequest, "The period's last day is before its first."}
	}
	return from, last, err
}

var columns = []string{"created", "changed", "operation", "reference", "attempt", "kind", "state", "amount", "moved", "currency",
	"provider", "via", "account", "payment_id", "refund_id", "key", "settled_by", "reason"}

func (v visit) export() error {
	from, last, err := v.period()
	if err != nil {
		return err
	}
	file := &download{w: v.w, name: fmt.Sprintf("payonce-%s-to-%s.csv", from.Format(time.DateOnly), last.Format(time.DateOnly))}
	buffer := bufio.NewWriterSize(file, 64<<10)
	// The buffer keeps its first error for the checks below. The mark makes Excel read UTF-8.
	_, _ = buffer.WriteString("\uFEFF")
	rows := csv.NewWriter(buffer)
	_ = rows.Write(columns)
	for e, failed := range v.journal.List(v.r.Context(), journal.Filter{From: from, To: last.AddDate(0, 0, 1)}) {
		if err = failed; err == nil {
			err = rows.Write(v.record(e))
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		rows.Flush()
		err = rows.Error()
	}
	if err != nil && file.started {
		panic(http.ErrAbortHandler) // the download must fail, or it would pass for the whole period
	}
	return err
}

// download sends its headers with the first bytes, so that an earlier error can still be a page.
type download struct {
	w       http.ResponseWriter
	name    string
	started bool
}

func (d *download) Write(p []byte) (int, error) {
	if !d.started {
		d.started = true
		d.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		d.w.Header().Set("Content-Disposition", `attachment; filename="`+d.name+`"`)
	}
	// A long export must outlast the server's WriteTimeout for as long as it moves.
	_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(time.Minute))
	return d.w.Write(p)
}

func (v visit) record(e journal.Entry) []string {
	amount, moved := decimal("", e), ""
	if is(e.State, journal.Paid, journal.Refunded, journal.Duplicate) {
		if moved = amount; e.Operation == journal.Refunds {
			moved = decimal("-", e)
		}
	}
	return []string{
		e.CreatedAt.In(v.Location).Format(time.RFC3339), e.ChangedAt.In(v.Location).Format(time.RFC3339),
		asText(e.Operation), asText(e.Reference), strconv.Itoa(e.Attempt), e.Kind, string(e.State), amount, moved, asText(e.Currency),
		e.Provider, asText(e.Via), asText(e.Account), asText(e.PaymentID), asText(e.RefundID), asText(e.Intent.Key()),
		asText(e.SettledBy), asText(e.Reason),
	}
}

// decimal writes an amount as a number, or without a currency as text that no sum takes in.
func decimal(sign string, e journal.Entry) string {
	switch {
	case e.Amount == 0:
		return ""
	case e.Currency == "":
		return asText(sign + amountOf(e))
	}
	whole, fraction := split(e.Amount, e.Currency)
	return sign + strconv.FormatInt(whole, 10) + fraction
}

var (
	uuid = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
	// wordOfValue matches what starts with a letter, and yet becomes a date or a truth value.
	wordOfValue = regexp.MustCompile(`^(?i:(true|false)\s*$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[^a-z]*\d[^a-z]*$)`)
	// innerFormula matches a formula that would start a cell where semicolons or tabs separate them.
	innerFormula = regexp.MustCompile(`([;\t\r\n])([\s"]*[-=+@])`)
)

// asText adds an apostrophe wherever a spreadsheet would see a formula, a number or a date.
func asText(s string) string {
	if strings.ContainsAny(s, ";\t\r\n") {
		s = innerFormula.ReplaceAllString(s, "$1'$2")
	}
	first, _ := utf8.DecodeRuneInString(s)
	if s == "" || unicode.IsLetter(first) && !wordOfValue.MatchString(s) || uuid.MatchString(s) {
		return s
	}
	return "'" + s
}
