package simulation

import (
	"slices"
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
)

// soundRecord is an order whose first card is declined, whose second pays, and whose refund fails later.
func soundRecord() record {
	const o, r = "order", "order-refund"
	return record{
		moved: []movement{
			{kind: charge, reference: o, id: "pay", key: "k2", try: 2, amount: 500, from: 35, until: forever},
			{kind: refund, reference: r, id: "back", amount: 100, from: 55, until: 70},
		},
		calls: []*call{
			{verb: "Pay", reference: o, try: 1, asked: 500, from: 10, until: 20, account: new(account), err: &payonce.Error{Outcome: payonce.Declined}},
			{verb: "Pay", reference: o, try: 2, asked: 500, from: 30, until: 40, account: new(account), id: "pay", amount: 500},
			{verb: "Refund", reference: r, asked: 100, from: 50, until: 60, id: "back", amount: 100},
		},
		told: []told{
			{reference: o, attempt: 1, state: journal.Declined, key: "k1", at: 19},
			{reference: o, attempt: 2, state: journal.Paid, key: "k2", id: "pay", amount: 500, at: 39},
			{reference: r, attempt: 1, state: journal.Refunded, id: "back", amount: 100, at: 59},
			{reference: r, attempt: 1, state: journal.Reversed, id: "back", amount: 100, at: 80},
		},
		entries: []journal.Entry{
			{Reference: o, Attempt: 1, State: journal.Declined}, {Reference: o, Attempt: 2, State: journal.Paid},
			{Reference: r, Attempt: 1, State: journal.Reversed},
		},
	}
}

func TestTheJudgeFindsEachWrong(t *testing.T) {
	if found := soundRecord().judge(); len(found) > 0 {
		t.Fatalf("a sound order is found wrong: %v", found)
	}
	again := func(r *record, m movement) {
		m.id = "other"
		r.moved = append(r.moved, m)
	}
	for name, c := range map[string]struct {
		want  wrong
		spoil func(*record)
	}{
		"a second charge":                     {doubleCharge, func(r *record) { again(r, r.moved[0]) }},
		"a second refund":                     {doubleCharge, func(r *record) { again(r, r.moved[1]) }},
		"the declined card pays later":        {falseOutcome, func(r *record) { r.moved[0].try = 1 }},
		"the declined key pays later":         {falseOutcome, func(r *record) { r.moved[0].key = "k1-confirm" }},
		"a success before the charge":         {falseOutcome, func(r *record) { r.moved[0].from = 45 }},
		"a success with another id":           {falseOutcome, func(r *record) { r.calls[1].id = "other" }},
		"told of another amount":              {falseOutcome, func(r *record) { r.told[1].amount = 400 }},
		"not executed, though it charged":     {falseOutcome, func(r *record) { r.calls[1].err = &payonce.Error{Outcome: payonce.NotExecuted} }},
		"already paid, though it was not":     {falseOutcome, func(r *record) { r.calls[0].err = journal.ErrAlreadyPaid }},
		"a charge after a cancel":             {falseOutcome, func(r *record) { r.calls[0].verb, r.calls[0].err = "Cancel", nil }},
		"a refund told as failed, that stood": {falseOutcome, func(r *record) { r.moved[1].until = forever }},
		"a hold that outlasts its decline": {falseOutcome, func(r *record) {
			r.calls[0].verb, r.moved = "Authorize", append(r.moved, movement{kind: hold, reference: "order", from: 15, until: 25})
		}},
		"paid and never told":      {notToldOnce, func(r *record) { r.told = slices.Delete(r.told, 1, 2) }},
		"paid and told twice":      {notToldOnce, func(r *record) { r.told = append(r.told, r.told[1]) }},
		"a failed refund, untold":  {notToldOnce, func(r *record) { r.told = r.told[:3] }},
		"an attempt left in doubt": {leftForAPerson, func(r *record) { r.entries[0].State = journal.InDoubt }},
	} {
		r := soundRecord()
		c.spoil(&r)
		if found := r.judge(); !slices.ContainsFunc(found, func(f finding) bool { return f.wrong == c.want }) {
			t.Errorf("%s is not counted among the %s; the findings are %v", name, wrongNames[c.want], found)
		}
	}
}
