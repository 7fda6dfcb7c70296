package mockserver_test

import (
	"testing"

	"github.com/payonce/payonce/mockserver"
)

func TestAStripeListShowsEachPaymentAsItIsNow(t *testing.T) {
	onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		path, id := c.intent(t, "description=first")
		for _, change := range []struct{ action, form string }{{"", ""}, {"", "description=second"}, {"/confirm", "payment_method=challenge"}} {
			c.write(path+change.action, change.form).want(t, 200)
			c.get(intentsPath).want(t, 200, `"data":[`+c.get(path).body+"]")
		}
		if err := srv.BuyerPays(id, ""); err != nil {
			t.Fatal(err)
		}
		c.get(intentsPath).want(t, 200, `"status":"succeeded"`)
	})
}
