package mockserver_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/mockserver"
)

const (
	intentsPath = "/v1/payment_intents"
	day         = 24 * time.Hour
)

func onStripe(t *testing.T, test func(*testing.T, *mockserver.Server, caller), options ...mockserver.Option) {
	t.Helper()
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) { test(t, srv, stripeCaller(c)) }, append(options, mockserver.StripeDialect())...)
}

// stripeReply holds the fields of Stripe's objects, lists and errors that tests follow.
type stripeReply struct {
	ID, Status   string
	ClientSecret string `json:"client_secret"`
	HasMore      bool   `json:"has_more"`
	NextPage     string `json:"next_page"`
	Data         []stripeReply
	Error        struct {
		Intent *stripeReply `json:"payment_intent"`
	}
}

func (a answer) stripe() (reply stripeReply) {
	_ = json.Unmarshal([]byte(a.body), &reply) // a damaged reply reads as empty
	return reply
}

func (r stripeReply) ids() (ids []string) {
	for _, item := range r.Data {
		ids = append(ids, item.ID)
	}
	return ids
}

// write posts under a new key.
func (c caller) write(path, form string) answer { return c.post(path, rand.Text(), form) }

// intent creates an unconfirmed PaymentIntent of 10.00 EUR, and returns its path.
func (c caller) intent(t *testing.T, form string) (path, id string) {
	t.Helper()
	id = c.write(intentsPath, "amount=1000&currency=eur&"+form).want(t, 200).stripe().ID
	return intentsPath + "/" + id, id
}

// confirmed is intent, confirmed with a method.
func (c caller) confirmed(t *testing.T, method, form string) (path, id string) {
	t.Helper()
	path, id = c.intent(t, form)
	c.write(path+"/confirm", "payment_method="+method).want(t, 200)
	return path, id
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantPending(t *testing.T, srv *mockserver.Server, want ...mockserver.Pending) {
	t.Helper()
	if got := srv.Pending(); !slices.Equal(got, want) {
		t.Errorf("pending: %+v, want %+v", got, want)
	}
}

func TestStripeConfirmsByTheMethodsName(t *testing.T) {
	const open = "requires_payment_method"
	for _, tc := range []struct {
		form, says, then string
		status           int
	}{
		{"pm_card_visa", `"amount_received":1000`, "succeeded", 200},
		{"pm_card_visa_chargeDeclined", `"decline_code":"generic_decline"`, open, 402},
		{"pm_card_visa_chargeDeclinedInsufficientFunds", `"decline_code":"insufficient_funds"`, open, 402},
		{"pm_card_chargeDeclinedExpiredCard", `"code":"expired_card"`, open, 402},
		{"pm_card_threeDSecure2Required", `"type":"use_stripe_sdk"`, "requires_action", 200},
		{"pm_card_authenticationRequired&return_url=https://shop.test/", `"return_url":"https://shop.test/"`, "requires_action", 200},
		{"pm_card_authenticationRequired&off_session=true", `"code":"authentication_required"`, open, 402},
		{"pm_card_authenticationRequired&error_on_requires_action=true", `"code":"authentication_required"`, open, 402},
		{"pm_card_authenticationRequiredSetupForOffSession&off_session=true", `"latest_charge":"ch_2"`, "succeeded", 200},
		{"pm_card_visa&capture_method=manual", `"amount_capturable":1000`, "requires_capture", 200},
		{"pm_card_visa&expand[0]=latest_charge", `"amount_captured":1000`, "succeeded", 200},
		{"pm_usBankAccount_success", `"amount_received":0`, "processing", 200},
		{"pm_usBankAccount_success&capture_method=manual", `"param":"capture_method"`, open, 400},
		{"pm_missing", `"code":"resource_missing"`, open, 400},
		{"pm_spent", `"invalid_request_error","message":"The provided PaymentMethod was previously used`, open, 400},
		{"", "missing a payment method", open, 400},
	} {
		t.Run(tc.form, func(t *testing.T) {
			onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
				path, _ := c.intent(t, "")
				a := c.write(path+"/confirm", "payment_method="+tc.form).want(t, tc.status, tc.says)
				if inside := a.stripe().Error.Intent; tc.status == 402 && (inside == nil || inside.Status != open || inside.ClientSecret == "") {
					t.Errorf("the decline does not hold the open PaymentIntent: %s", a.body)
				}
				if got := c.get(path).stripe().Status; got != tc.then || (len(srv.Charges()) == 1) != (got == "succeeded") {
					t.Errorf("it is %s with the charges %+v, want %s", got, srv.Charges(), tc.then)
				}
			})
		})
	}
}

func TestStripeRefusesBadParametersWithoutUsingTheKey(t *testing.T) {
	onStripe(t, func(t *testing.T, _ *mockserver.Server, c caller) {
		const good = "amount=1000&currency=eur"
		for form, want := range map[string]string{
			"currency=eur":                                    `"code":"parameter_missing"`,
			"amount=0&currency=eur":                           `"code":"parameter_invalid_integer"`,
			"amount=100000000&currency=eur":                   `"code":"amount_too_large"`,
			"amount=150&currency=isk":                         "divisible by 100",
			"amount=1&currency=euro":                          `"param":"currency"`,
			good + "&colour=red":                              `"code":"parameter_unknown"`,
			good + "&off_session=true":                        "unless `confirm`",
			good + "&return_url=https://shop.test/":           "unless `confirm`",
			good + "&capture_method=later":                    "must be one of",
			good + "&%zz":                                     "not form-encoded",
			good + "&metadata[k]=" + strings.Repeat("가", 501): `"param":"metadata"`,
		} {
			c.post(intentsPath, "k", form).want(t, 400, want)
		}
		c.post(intentsPath, strings.Repeat("k", 256), good).want(t, 400, "255")
		c.post(intentsPath, "k", good+"&metadata[k]="+strings.Repeat("가", 500)).want(t, 200).wantReplayed(t, "")

		path, _ := c.intent(t, "automatic_payment_methods[enabled]=true")
		c.write(path+"/confirm", "payment_method=pm_card_visa").want(t, 400, "return_url")
		c.confirmed(t, "pm_card_visa", "automatic_payment_methods[enabled]=true&automatic_payment_methods[allow_redirects]=never")
	})
}

func TestStripeKeys(t *testing.T) {
	onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		const form = "amount=1000&currency=eur&metadata[reference]=a"
		first := c.post(intentsPath, "k", form).want(t, 200)
		c.write(intentsPath+"/pi_1/confirm", "payment_method=pm_card_visa").want(t, 200)
		c.post(intentsPath, "k", form).want(t, 200, first.body).wantReplayed(t, "true") // stale by now

		c.post(intentsPath, "k", "amount=50&currency=usd").want(t, 400, "idempotency_error")
		c.post(intentsPath, "used up", "amount=50&currency=usd").want(t, 200)
		c.post("/v1/refunds", "used up", "payment_intent=pi_1").want(t, 400, "idempotency_error")
		if v := srv.Violations(); len(v) != 0 {
			t.Errorf("using up a key is no violation, but got %v", v)
		}
		srv.Expect(mockserver.KeyReused)
		c.post(intentsPath, "k", form+"nother").want(t, 400, "idempotency_error")

		srv.Advance(day)
		if a := c.post(intentsPath, "k", form).want(t, 200); a.stripe().ID == "pi_1" || a.header.Get("Date") != "Sun, 02 Jan 2000 00:00:00 GMT" {
			t.Errorf("a day later: %s with the headers %v", a.body, a.header)
		}
	})
}

func TestFaultsHitEveryStepOnStripe(t *testing.T) {
	onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		for _, step := range []struct{ path, form, read, shows string }{
			{intentsPath, "amount=1000&currency=eur&capture_method=manual", intentsPath, "requires_payment_method"},
			{intentsPath + "/pi_1/confirm", "payment_method=pm_card_visa", intentsPath, "requires_capture"},
			{intentsPath + "/pi_1/capture", "", intentsPath, "succeeded"},
			{"/v1/refunds", "payment_intent=pi_1", "/v1/refunds", "re_3"},
			{intentsPath, "amount=7&currency=eur", intentsPath, "pi_4"},
			{intentsPath + "/pi_4/cancel", "", intentsPath, `"status":"canceled"`},
		} {
			key := rand.Text()
			srv.Script(mockserver.RateLimited, mockserver.ErrorAfter, mockserver.Unavailable.OnLookups())
			c.post(step.path, key, step.form).want(t, 429)
			c.post(step.path, key, step.form).want(t, 500, "api_error").wantReplayed(t, "")
			c.post(step.path, key, step.form).want(t, 500).wantReplayed(t, "true")
			c.get(step.read).want(t, 503)
			c.get(step.read).want(t, 200, step.shows)
		}
	})
}

func TestStripeBuyerCanPayUntilTheCancel(t *testing.T) {
	onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		path, id := c.confirmed(t, "pm_card_threeDSecure2Required", "metadata[reference]=a")
		wantPending(t, srv, mockserver.Pending{ID: id, Reference: "a", WaitsFor: "buyer"})
		must(t, srv.BuyerFails(id))
		secret := c.get(path).want(t, 200, "payment_intent_authentication_failure", `"payment_method":null`).stripe().ClientSecret
		must(t, srv.BuyerPays(secret, "pm_card_chargeDeclined"))
		wantCharges(t, srv, 0)
		wantText(t, fmt.Sprint(srv.BuyerPays(secret+"x", "")), "no such payment")
		must(t, srv.BuyerPays(secret, ""))
		c.write(path+"/cancel", "").want(t, 400, "payment_intent_unexpected_state", `"status":"succeeded"`)
		if wantCharges(t, srv, 1); srv.Charges()[0].ID != id || srv.Charges()[0].Reference != "a" {
			t.Errorf("charges = %+v", srv.Charges())
		}

		path, id = c.confirmed(t, "pm_card_threeDSecure2Required", "")
		c.write(path+"/cancel", "cancellation_reason=abandoned").want(t, 200, `"cancellation_reason":"abandoned"`, `"next_action":null`)
		wantText(t, fmt.Sprint(srv.BuyerPays(id, "")), "canceled")
		c.write(path+"/confirm", "payment_method=pm_card_visa").want(t, 400, `"status":"canceled"`)
		c.write(path+"/cancel", "").want(t, 400, `"status":"canceled"`)
		wantCharges(t, srv, 1)
		wantPending(t, srv)
	})
}

func TestStripeHoldsMoveOnlyWhatIsCaptured(t *testing.T) {
	onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		const form = "capture_method=manual&metadata[reference]=one"
		voided, _ := c.confirmed(t, "pm_card_visa", form)
		lapsed, _ := c.confirmed(t, "pm_card_visa", form)
		captured, id := c.confirmed(t, "pm_card_visa", form)
		c.write(voided+"/cancel", "").want(t, 200)
		c.write("/v1/refunds", "payment_intent="+id).want(t, 400, "successful charge")
		time.Sleep(7*day - time.Second)
		wantCharges(t, srv, 0)
		c.write(captured+"/capture", "amount_to_capture=1001").want(t, 400, "amount_too_large")
		c.write(captured+"/capture", "amount_to_capture=600").want(t, 200, `"amount_received":600`)
		srv.Advance(day)
		c.write(lapsed+"/capture", "").want(t, 400, `"status":"canceled"`, `"cancellation_reason":"automatic"`, `"canceled_at":947289600`)
		c.write(captured+"/capture", "").want(t, 400, `"status":"succeeded"`)
		if wantCharges(t, srv, 1); srv.Charges()[0].Amount != 600 {
			t.Errorf("charges = %+v", srv.Charges())
		}
	})
}

func TestStripeDebitsWaitForTheBank(t *testing.T) {
	onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		good, _ := c.confirmed(t, "pm_usBankAccount_success", "")
		bad, _ := c.confirmed(t, "pm_usBankAccount_insufficientFunds", "")
		stuck, id := c.confirmed(t, "pm_usBankAccount_processing", "")
		early, earlyID := c.confirmed(t, "pm_usBankAccount_success", "")
		c.write(good+"/cancel", "").want(t, 400, `"status":"processing"`)
		must(t, srv.BankFails(earlyID))
		wantCharges(t, srv, 0)
		srv.Advance(30 * day)
		wantCharges(t, srv, 1)
		c.get(bad).want(t, 200, "requires_payment_method", `"code":"insufficient_funds"`)
		c.get(early).want(t, 200, "requires_payment_method")
		c.get(stuck).want(t, 200, `"status":"processing"`)
		must(t, srv.BankSettles(id))
		wantText(t, fmt.Sprint(srv.BankSettles(id)), "succeeded")
		wantCharges(t, srv, 2)
	})
}

func TestStripeRefundsCountWhileTheyStand(t *testing.T) {
	onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		wantRefunds := func(n int) {
			t.Helper()
			if len(srv.Refunds()) != n || srv.Stats().Refunds != n {
				t.Fatalf("refunds = %+v and %+v, want %d", srv.Refunds(), srv.Stats(), n)
			}
		}
		refund := func(id, form string) answer {
			return c.write("/v1/refunds", "metadata[reference]=r&payment_intent="+id+form)
		}

		_, id := c.confirmed(t, "pm_card_refundFail", "")
		first := refund(id, "").want(t, 200, `"status":"succeeded"`).stripe().ID
		refund(id, "").want(t, 400, "charge_already_refunded")
		wantRefunds(1)
		srv.Advance(4 * day)
		wantRefunds(0)
		second := refund(id, "").want(t, 200).stripe().ID // no double refund
		c.get("/v1/refunds/"+first).want(t, 200, `"status":"failed"`, "failure_reason")
		must(t, srv.BankFails(second))
		wantRefunds(0)

		path, other := c.confirmed(t, "pm_card_pendingRefund", "")
		waiting := refund(other, "&amount=400").want(t, 200, `"status":"pending"`).stripe().ID
		refund(other, "&amount=601").want(t, 400, `"invalid_request_error","message":"Refund amount`)
		wantPending(t, srv, mockserver.Pending{ID: waiting, Reference: "r", WaitsFor: "bank"})
		wantRefunds(0)
		must(t, srv.BankSettles(waiting))
		srv.Advance(4 * day)
		wantRefunds(1)
		c.get(path+"?expand[]=latest_charge").want(t, 200, `"amount_refunded":400`)
		if got := c.get("/v1/refunds?payment_intent=" + id).stripe().ids(); !slices.Equal(got, []string{second, first}) {
			t.Errorf("the refunds of %s are %v", id, got)
		}
	})
}

func TestStripeLedgerIsInISOUnits(t *testing.T) {
	onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		for i, tc := range []struct {
			currency string
			want     int64
		}{{"isk", 5}, {"mga", 50_000}, {"jpy", 500}} {
			c.write(intentsPath, "confirm=true&payment_method=pm_card_visa&amount=500&currency="+tc.currency).want(t, 200)
			if got := srv.Charges()[i].Amount; got != tc.want {
				t.Errorf("500 %s is %d in the ledger, want %d", tc.currency, got, tc.want)
			}
		}
	})
}

func TestStripeListsArePagedAndSearchLags(t *testing.T) {
	onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		start := time.Now().Unix()
		for i := range 12 { // two a second
			c.intent(t, fmt.Sprint("metadata[third]=", i%3))
			time.Sleep(time.Second / 2)
		}
		const search = "/search?query=metadata%5B'third'%5D:'0'"
		want := func(query, ids string, more bool) {
			t.Helper()
			got := c.get(intentsPath+query).want(t, 200).stripe()
			if numbers := strings.ReplaceAll(strings.Join(got.ids(), " "), "pi_", ""); numbers != ids || got.HasMore != more {
				t.Errorf("%s gave %q and has_more %v, want %q and %v", query, numbers, got.HasMore, ids, more)
			}
		}
		between := fmt.Sprintf("?limit=4&created[gte]=%d&created[lte]=%d", start+1, start+3)
		want("", "12 11 10 9 8 7 6 5 4 3", true)
		want(between, "8 7 6 5", true)
		want(between+"&starting_after=pi_5", "4 3", false)
		want(between+"&starting_after=pi_2", "", false)
		want(fmt.Sprintf("?limit=2&created[gt]=%d&created[lt]=%d", start, start+2), "4 3", false)
		want("?limit=2&ending_before=pi_3", "5 4", true)
		c.get(intentsPath+"?starting_after=pi_99").want(t, 400, "resource_missing")

		want(search, "", false)
		srv.Advance(time.Hour)
		c.write(intentsPath+"/pi_2", "metadata[third]=0").want(t, 200)
		want(search+"&limit=3", "10 7 4", true)
		want(search+"&page=pi_4", "1", false)
		want(search+"+AND+status:'canceled'", "", false)
		c.get(intentsPath+"/search?query=amount>5").want(t, 400, `"param":"query"`)
		srv.Advance(time.Hour)
		want(search, "10 7 4 2 1", false)

		c.auth = "Bearer sk_other"
		want("", "", false)
		c.get(intentsPath+"/pi_1").want(t, 404, "resource_missing")
	})
}

func TestARotatedKeyReachesTheSameAccount(t *testing.T) {
	onStripe(t, func(t *testing.T, srv *mockserver.Server, old caller) {
		rotated, stranger := old, old
		rotated.auth, stranger.auth = "Bearer sk_new", "Bearer sk_other"
		account := old.get("/v1/account").want(t, 200, "acct_").body
		old.post(intentsPath, "k", intentForm).want(t, 200)
		srv.RotateKey("sk_test", "sk_new")
		old.get(intentsPath+"/pi_1").want(t, 200)
		srv.RevokeKey("sk_test")
		old.post(intentsPath, "k", intentForm).want(t, 401)
		rotated.post(intentsPath, "k", intentForm).want(t, 200).wantReplayed(t, "true")
		rotated.get("/v1/account").want(t, 200, account)
		if stranger.get("/v1/account").body == account || strings.Contains(account, "sk_test") {
			t.Errorf("the account is %s", account)
		}
	})
}

func TestStripeMemoryStaysBounded(t *testing.T) {
	const limit, n = 4 << 20, 6000
	before, peak := liveHeap(), 0
	srv := mockserver.New(mockserver.StripeDialect(), mockserver.MemoryLimit(limit))
	defer srv.Close()
	for i := range n {
		id := fmt.Sprintf("%036d", i)
		serve(srv, intentsPath, id, "amount=500&currency=usd&confirm=true&capture_method=manual&payment_method=pm_card_visa&metadata[reference]="+id)
		if serve(srv, intentsPath, "open"+id, "amount=500&currency=usd"); i%(n/10) == 0 {
			peak = max(peak, liveHeap()-before)
		}
	}
	if open := len(srv.Pending()); peak > limit || open < 100 || open > n/4 {
		t.Errorf("it held %d KiB and knows %d open payments, want at most %d KiB and the latest few hundred", peak>>10, open, limit>>10)
	}
}

func FuzzStripeRequests(f *testing.F) {
	for _, path := range []string{intentsPath, intentsPath + "/pi_1/confirm", intentsPath + "/pi_1/capture", "/v1/refunds", "/v1/charges"} {
		f.Add(path, intentForm, true)
		f.Add(path, "payment_intent=pi_1&amount=1&limit=1&created[gt]=9223372036854775807&expand[]=data.charge", false)
	}
	f.Add(intentsPath+"/search", "query=status:'succeeded'", false)
	f.Fuzz(func(t *testing.T, path, form string, post bool) {
		srv := mockserver.New(mockserver.StripeDialect())
		defer srv.Close()
		serve(srv, intentsPath, "first", intentForm)
		if reply := serveForm(srv, post, path, form); reply.Code >= 500 || !json.Valid(reply.Body.Bytes()) {
			t.Errorf("got %d %s", reply.Code, reply.Body)
		}
	})
}
