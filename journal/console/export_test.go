package console_test

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/journal/console"
)

// export returns some columns of a period's rows, joined by bars.
func (s *shop) export(from, to string, columns ...string) (rows []string) {
	s.t.Helper()
	p := s.get("?view=csv&from=" + from + "&to=" + to).says(http.StatusOK)
	text, marked := strings.CutPrefix(p.html, "\uFEFF")
	if want := fmt.Sprintf(`attachment; filename="payonce-%s-to-%s.csv"`, from, to); !marked || p.header.Get("Content-Disposition") != want {
		s.t.Errorf("byte order mark: %t, headers: %v", marked, p.header)
	}
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	must(s.t, err)
	for _, record := range records[1:] {
		var cells []string
		for _, column := range columns {
			cells = append(cells, record[slices.Index(records[0], column)])
		}
		rows = append(rows, strings.Join(cells, "|"))
	}
	return rows
}

func TestExportHasThePeriodsMoney(t *testing.T) {
	inShop(t, func(s *shop) {
		seoul := time.FixedZone("KST", 9*3600)
		s.mount(console.Config{Authorize: as(operator, true), Location: seoul})
		time.Sleep(time.Until(time.Date(2000, 1, 31, 23, 59, 59, 0, seoul)))
		s.pay(params("before", goodCard), journal.Paid)
		s.refund("back", s.pay(params("first", goodCard), journal.Paid).PaymentID, 5)
		s.pay(params("no", declinedCard), journal.Declined)
		won := params("won", goodCard)
		won.Amount, won.Currency = 50000, "KRW"
		_, err := s.Authorize(s.t.Context(), won)
		must(s.t, err)
		time.Sleep(time.Until(time.Date(2000, 2, 1, 23, 59, 59, 0, seoul)))
		_, err = s.Capture(s.t.Context(), "won", 40000)
		must(s.t, err)
		time.Sleep(time.Second)
		s.pay(params("after", goodCard), journal.Paid)

		got := s.export("2000-02-01", "2000-02-01", "created", "reference", "state", "amount", "moved", "currency")
		if want := []string{
			"2000-02-01T00:00:00+09:00|first|paid|12.50|12.50|USD",
			"2000-02-01T00:00:01+09:00|back|refunded|0.05|-0.05|USD",
			"2000-02-01T00:00:02+09:00|no|declined|12.50||USD",
			"2000-02-01T00:00:03+09:00|won|captured|50000||KRW",
			"2000-02-01T23:59:59+09:00|won|paid|40000|40000|KRW",
		}; !slices.Equal(got, want) {
			s.t.Errorf("got\n%s", strings.Join(got, "\n"))
		}
		if p := s.get("?view=export"); !strings.Contains(p.html, `value="2000-01-01"`) || !strings.Contains(p.html, `value="2000-01-31"`) {
			s.t.Error("the form does not offer last month")
		}
	})
}

func TestReferencesStayTextInASpreadsheet(t *testing.T) {
	inShop(t, func(s *shop) {
		var want []string
		for reference, cell := range map[string]string{
			"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "  =1": "'  =1", "＝1": "'＝1", "'quoted": "''quoted",
			"007": "'007", "1E5": "'1E5", "12345678901234567890": "'12345678901234567890", "2027-01": "'2027-01",
			"MAR1": "'MAR1", "June-27": "'June-27", "true": "'true", "a;=1+1": "a;'=1+1", `a;"=1`: `a;'"=1`,
			"order-1042": "", `a,"b"`: "", "주문-1": "", "market": "", "365dacdd-6ed6-4736-a480-ad0b1459d0fc": "",
		} {
			must(s.t, s.Cancel(s.t.Context(), reference))
			time.Sleep(time.Second)
			if cell == "" {
				cell = reference
			}
			want = append(want, cell)
		}
		if got := s.export("2000-01-01", "2000-01-01", "reference"); !slices.Equal(got, want) {
			s.t.Errorf("got  %q\nwant %q", got, want)
		}

		s.mount(console.Config{Authorize: as("@on-call", true)})
		s.pay(params("order", declinedCard), journal.Declined)
		s.post(view("cancel", "order"), signed("reason", "=A1")).says(http.StatusOK)
		if got := s.export("2000-01-01", "2000-01-01", "settled_by", "reason"); !slices.Contains(got, "'@on-call|'=A1") {
			s.t.Errorf("got %q", got)
		}
	})
}

// onWrite calls a function before each write of a reply.
type onWrite struct {
	http.ResponseWriter
	do func()
}

func (w onWrite) Write(p []byte) (int, error) {
	w.do()
	return w.ResponseWriter.Write(p)
}

func TestExportStreamsAndNeverPassesAPartForTheWhole(t *testing.T) {
	inShop(t, func(s *shop) {
		for n := range 600 {
			must(s.t, s.Cancel(s.t.Context(), fmt.Sprintf("order-%0200d", n)))
		}
		defer func() {
			if p := recover(); p != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so too
				s.t.Errorf("the database failed after the first bytes, and the handler ended with %v", p)
			}
		}()
		s.console.ServeHTTP(onWrite{httptest.NewRecorder(), func() { s.db.Close() }},
			httptest.NewRequest(http.MethodGet, "/?view=csv&from=2000-01-01&to=2000-01-01", nil))
	})
}
