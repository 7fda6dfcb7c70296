package console_test

import (
	"log"
	"net/http"

	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/journal/console"
)

// These stand for the shop's own journal, router and login.
var (
	j           *journal.Journal
	mux         *http.ServeMux
	currentUser func(*http.Request) (user struct {
		Email   string
		IsStaff bool
	})
)

func ExampleNew() {
	admin, err := console.New(j, console.Config{
		Authorize: func(r *http.Request) (operator string, ok bool) {
			user := currentUser(r) // your own login
			return user.Email, user.IsStaff
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/admin/payments/", admin)
}
