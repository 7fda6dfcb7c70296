package console

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/journal/internal/desk"
)

// maxReason is in characters. At four bytes each, the journal still keeps them all.
const maxReason = 250

func (v visit) check() error {
	o, err := v.order()
	if err != nil {
		return err
	}
	subject := o.Subject()
	if err := v.desk.Check(v.r.Context(), subject.Operation, subject.Reference); err != nil {
		return v.renderOrder(http.StatusConflict, "The check learnt nothing: "+explain(err)+".")
	}
	return v.redirect(link("order", subject) + "&checked=1")
}

// confirmation is the page before a cancel or a settlement. After a failure it keeps what was typed.
type confirmation struct {
	order
	Entry               journal.Entry
	Outcome, ID, Reason string
	MaxReason           int
	Failure             string
}

func (v visit) confirmation() (confirmation, error) {
	o, err := v.order()
	if err != nil {
		return confirmation{}, err
	}
	c := confirmation{order: o, Entry: o.Subject(), MaxReason: maxReason}
	if v.r.Method == http.MethodPost {
		form := v.r.PostForm
		c.Outcome, c.ID, c.Reason = form.Get("outcome"), strings.TrimSpace(form.Get("id")), strings.Join(strings.Fields(form.Get("reason")), " ")
	}
	if v.query("view") == "settle" {
		number, err := strconv.Atoi(v.query("attempt"))
		if err != nil || number < 1 || number > len(o.Attempts) {
			return c, problem{http.StatusNotFound, "The order has no such attempt."}
		}
		c.Entry = o.Attempts[number-1]
	}
	return c, nil
}

func (v visit) confirmCancel() error { return v.confirm("Cancel the order", nil) }

func (v visit) cancel() error {
	return v.confirm("Cancel the order", func(ctx context.Context, c confirmation) error {
		if c.Entry.Operation != journal.Payments {
			return problem{http.StatusBadRequest, "only a payment's order can be cancelled"}
		}
		return v.journal.Cancel(ctx, c.Entry.Reference)
	})
}

var outcomes = map[string]payonce.Outcome{
	"succeeded": payonce.Succeeded, "declined": payonce.Declined, "not executed": payonce.NotExecuted,
}

func (v visit) confirmSettle() error { return v.confirm("Settle by hand", nil) }

func (v visit) settle() error {
	return v.confirm("Settle by hand", func(ctx context.Context, c confirmation) error {
		outcome, chosen := outcomes[c.Outcome]
		switch {
		case !chosen:
			return problem{http.StatusBadRequest, "choose what the provider's records show"}
		case outcome != payonce.Succeeded && c.ID != "":
			return problem{http.StatusBadRequest, "the provider's id goes only with a success: choose that, or clear the id"}
		}
		return v.desk.Settle(ctx, c.Entry.Operation, c.Entry.Reference, c.Entry.Attempt, outcome, c.ID)
	})
}

// confirm shows the view's form. With act, it carries the form out, and shows it again only if that fails.
func (v visit) confirm(title string, act func(context.Context, confirmation) error) error {
	c, err := v.confirmation()
	if err != nil {
		return err
	}
	status := http.StatusOK
	if act != nil {
		if err = v.checkForm(c.Reason); err == nil {
			err = act(desk.Signed(v.r.Context(), v.operator, c.Reason), c)
		}
		if err == nil {
			return v.redirect(link("order", c.Entry))
		}
		if status = statusOf(err); status != http.StatusBadRequest {
			status = http.StatusConflict
		}
		// Asking the provider may have changed the order, even so.
		if fresh, err := v.confirmation(); err == nil {
			c = fresh
		}
		c.Failure = "Not done: " + explain(err) + "."
	}
	v.render(status, v.query("view"), title, c)
	return nil
}

func (v visit) checkForm(reason string) error {
	switch {
	case v.r.PostForm.Get("confirm") != "yes":
		return problem{http.StatusBadRequest, "tick the box to confirm"}
	case reason == "":
		return problem{http.StatusBadRequest, "give a reason"}
	case utf8.RuneCountInString(reason) > maxReason:
		return problem{http.StatusBadRequest, fmt.Sprintf("the reason has more than %d characters", maxReason)}
	case !utf8.ValidString(reason) || strings.ContainsFunc(reason, unicode.IsControl):
		return problem{http.StatusBadRequest, "the reason must be plain text"}
	}
	return nil
}
