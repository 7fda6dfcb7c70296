package mockserver_test

import (
	"testing"

	"github.com/payonce/payonce/mockserver"
)

func TestAStripeListShowsEachPaymentAsItIsNow(t *testing.T) {
	onStripe(t, func(t *testing.T, _ *mockserver.Server, c caller) {
		path, _ := c.intent(t, "description=first")
		for _, change := range []struct{ action, form string }{{"", ""}, {"/cancel", ""}, {"", "description=second"}, {"", "metadata[a]=b"}} {
			c.write(path+change.action, change.form).want(t, 200)
			c.get(intentsPath).want(t, 200, `"data":[`+c.get(path).body+"]")
		}
	})
}
