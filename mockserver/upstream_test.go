package mockserver_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/payonce/payonce/mockserver"
)

// stateless is a fake that keeps no keys: every request gets a new object.
type stateless struct {
	status int
	extra  string
	calls  atomic.Int64
}

func (s *stateless) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("X-Fake", "yes")
	w.WriteHeader(max(s.status, http.StatusOK))
	fmt.Fprintf(w, `{"id":"obj_%d","saw":%q%s}`, s.calls.Add(1), r.Method+" "+r.URL.RequestURI()+" "+string(body), s.extra)
}

func proxyTo(t *testing.T, url string) mockserver.Option {
	t.Helper()
	proxy, err := mockserver.Proxy(url)
	if err != nil {
		t.Fatal(err)
	}
	return mockserver.Upstream(proxy)
}

// upstreams put a handler behind the mock directly, or at a URL.
var upstreams = map[string]func(*testing.T, http.Handler) mockserver.Option{
	"handler": func(_ *testing.T, h http.Handler) mockserver.Option { return mockserver.Upstream(h) },
	"URL": func(t *testing.T, h http.Handler) mockserver.Option {
		upstream := httptest.NewServer(http.StripPrefix("/prefix", h))
		t.Cleanup(upstream.Close)
		return proxyTo(t, " "+upstream.URL+"/prefix/ ")
	},
}

func TestUpstreamGainsKeysFaultsAndALedger(t *testing.T) {
	for name, behind := range upstreams {
		t.Run(name, func(t *testing.T) {
			fake := &stateless{}
			srv := mockserver.Start(t, behind(t, fake))
			srv.Expect(mockserver.KeyReused, mockserver.MissingKey)
			c := callerOf(srv)
			srv.Script(mockserver.DropAfter)
			c.pay("k", "order")
			if a := c.pay("k", "order").want(t, 200, "obj_1", "POST /payments {").wantReplayed(t, "true"); a.header.Get("X-Fake") != "yes" {
				t.Errorf("the upstream's header is missing from %v", a.header)
			}
			c.pay("k", "changed").want(t, 422)
			c.pay("", "order").want(t, 400)
			c.lookup("k").want(t, 200, "obj_1", `"idempotencyKey":"k"`)
			c.resolve("gone").want(t, 410)
			c.pay("gone", "late").want(t, 410)
			if calls := fake.calls.Load(); calls != 1 {
				t.Errorf("the upstream was called %d times, want 1", calls)
			}

			c.get("/anything?x=1").want(t, 200, "GET /anything?x=1")
			c.post("/v2/captures/7/refund", "k", `{"amount":{"value":"1.00"}}`).want(t, 200, "obj_3")
			c.post("/v2/confirm", "k", `{"amount":7}`).want(t, 200, "obj_4")
			wantCharges(t, srv, 2)
			if e := srv.Charges()[0]; e.ID != "obj_1" || e.Amount != 50_000 || e.Reference != "order" || len(srv.Refunds()) != 1 {
				t.Errorf("charges = %+v, refunds = %+v", srv.Charges(), srv.Refunds())
			}
		})
	}
}

func TestUpstreamRefusalsMoveNoMoney(t *testing.T) {
	for _, tc := range []struct {
		status int
		extra  string
		calls  int64
	}{
		{200, `,"status":"failed"`, 1}, {402, "", 1}, {500, "", 1}, {503, "", 1}, {503, `,"code":"not_executed"`, 2},
	} {
		fake := &stateless{status: tc.status, extra: tc.extra}
		inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
			c.pay("k", "order").want(t, tc.status)
			c.pay("k", "order").want(t, tc.status)
			if wantCharges(t, srv, 0); fake.calls.Load() != tc.calls {
				t.Errorf("%+v: the upstream was called %d times", tc, fake.calls.Load())
			}
		}, mockserver.Upstream(fake))
	}
}

func TestBrokenUpstreamIsAStored502(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"larger than 1 MiB": func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 64<<10))
			}
		},
		"the upstream failed": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"id":`)
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		},
	} {
		for name, behind := range upstreams {
			t.Run(want+"/"+name, func(t *testing.T) {
				srv := mockserver.Start(t, behind(t, handler))
				c := callerOf(srv)
				c.pay("k", "order").want(t, 502, want)
				c.pay("k", "order").want(t, 502, want).wantReplayed(t, "true")
				c.resolve("k").want(t, 502, "outcome_unknown")
				wantCharges(t, srv, 1) // it had begun to say 200
			})
		}
	}
}

func TestCoreOnlyHidesTheUpstreamsOtherRoutes(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *mockserver.Server, c caller) {
		c.pay("k", "order").want(t, 200, "obj_1")
		c.lookup("k").want(t, 404)
		c.resolve("k").want(t, 404)
	}, mockserver.CoreOnly(), mockserver.Upstream(&stateless{}))
}

func TestHungUpstreamIsGivenUpOn(t *testing.T) {
	hung := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		if a := c.pay("k", "order"); a.status != http.StatusGatewayTimeout {
			t.Errorf("got %+v", a)
		}
		wantCharges(t, srv, 0)
	}, mockserver.Upstream(hung))
}

func TestUnreachableUpstreamLeavesTheKeyFree(t *testing.T) {
	srv := mockserver.Start(t, proxyTo(t, "http://127.0.0.1:0"))
	c := callerOf(srv)
	c.pay("k", "order").want(t, 503, "not_executed").wantReplayed(t, "")
	c.pay("k", "changed").want(t, 503, "not_executed")
	c.lookup("k").want(t, 404, "key_unknown")
}

func TestProxyRefusesABadURL(t *testing.T) {
	for _, url := range []string{"", "localhost:12111", "ftp://127.0.0.1", "http://", "http://user:secret@[::1"} {
		if _, err := mockserver.Proxy(url); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("Proxy(%q) gave %v", url, err)
		}
	}
}

const intentForm = "amount=500&currency=usd&payment_method=pm_card_visa&confirm=true&metadata[order_id]=o1"

func stripeCaller(c caller) caller {
	c.media = "application/x-www-form-urlencoded"
	return c
}

func TestStripeDialect(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		c = stripeCaller(c)
		srv.Expect(mockserver.KeyReused, mockserver.MissingKey)
		const intents = "/v1/payment_intents"
		srv.Script(mockserver.RateLimited, mockserver.GatewayTimeout)
		c.post(intents, "k", intentForm).want(t, 429, `"code":"rate_limit"`)
		c.post(intents, "k", intentForm)
		c.post(intents, "k", intentForm).want(t, 409, `{"error":{`, `"code":"idempotency_key_in_use"`)
		srv.Wait()
		const intent = `{"id":"pi_1","object":"payment_intent","status":"succeeded","amount":500,"currency":"usd","metadata":{"order_id":"o1"}`
		c.auth = "Basic c2tfdGVzdDo=" // as curl -u sk_test: sends it
		c.post(intents, "k", "metadata%5Border_id%5D=o1&confirm=true&payment_method=pm_card_visa&currency=usd&amount=500").
			want(t, 200, intent).wantReplayed(t, "true")
		c.get(intents+"/pi_1").want(t, 200, intent)
		c.post(intents, "k", intentForm+"&description=x").want(t, 400, `"type":"idempotency_error"`)
		c.post("/v1/charges", "k", intentForm).want(t, 400, `"type":"idempotency_error"`)

		c.post("/v1/charges", "d", "amount=1&currency=usd&source=tok_chargeDeclinedInsufficientFunds").
			want(t, 402, `"type":"card_error"`, `"decline_code":"insufficient_funds"`).wantReplayed(t, "")
		c.post("/v1/charges", "", "amount=1&currency=usd&source=tok_visa").want(t, 200, `"object":"charge"`)
		c.post("/v1/refunds", "r1", "payment_intent=pi_1&amount=100").want(t, 200, `"object":"refund"`)
		c.post("/v1/refunds", "r2", "payment_intent=pi_1").want(t, 200, `"amount":400`)
		c.post("/v1/refunds", "r3", "payment_intent=pi_1").want(t, 400, "invalid_request_error")
		c.lookup("k").want(t, 404, "no such route")

		srv.Script(mockserver.ErrorBefore)
		for range 2 {
			if a := c.post(intents, "e", intentForm).want(t, 500, "api_error"); a.header.Get("Stripe-Should-Retry") != "false" {
				t.Errorf("a stored 500 has the headers %v", a.header)
			}
		}
		if wantCharges(t, srv, 2); srv.Charges()[0].Reference != "o1" || srv.Charges()[0].Currency != "USD" {
			t.Errorf("charges = %+v", srv.Charges())
		}
	}, mockserver.StripeDialect())
}

func TestStripeDialectBeforeAStatelessFake(t *testing.T) {
	fake := &stateless{extra: `,"status":"requires_payment_method","amount":1099,"currency":"eur"`}
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		c = stripeCaller(c)
		srv.Script(mockserver.CutBody)
		for range 2 {
			c.post("/v1/customers", "c", "name=Kim").want(t, 200, "obj_1", "POST /v1/customers name=Kim")
			c.post("/v1/payment_intents", "i", "amount=5&currency=usd").want(t, 200, "obj_2")
		}
		c.post("/v1/customers", "", "name=Lee").want(t, 200, "obj_3")
		wantCharges(t, srv, 0)

		if a := c.post("/v1/payment_intents/obj_2/confirm", "k", ""); a.err == nil {
			t.Errorf("the fault missed the first request that moves money: %+v", a)
		}
		c.post("/v1/payment_intents/obj_2/confirm", "k", "").want(t, 200, "obj_4").wantReplayed(t, "true")
		c.post("/v1/payment_intents", "p", intentForm).want(t, 200, "obj_5")
		if wantCharges(t, srv, 2); srv.Charges()[0].Amount != 1099 || srv.Charges()[1].Amount != 500 {
			t.Errorf("want the reply's amount only where the request has none, got %+v", srv.Charges())
		}
	}, mockserver.StripeDialect(), mockserver.Upstream(fake))
}

// echo answers each request with the JSON in its query.
var echo = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Query().Get("say")) })

func saying(path, id, status string) string {
	return path + "?say=" + url.QueryEscape(fmt.Sprintf(`{"id":%q,"status":%q}`, id, status))
}

func TestUpstreamsLedgerCountsOnlyMoneyThatMoved(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		const order = `{"amount":5,"reference":"order"}`
		c.write(saying("/orders/1/authorize", "hold", "COMPLETED"), order).want(t, 200)
		c.write(saying("/authorizations/hold/void", "hold", ""), order).want(t, 200)
		for _, status := range []string{"processing", "requires_capture", "canceled", "WAITING_FOR_DEPOSIT", "PENDING"} {
			c.write(saying("/pay", status, status), order).want(t, 200)
		}
		wantCharges(t, srv, 0)
		for range 2 {
			c.get(saying("/pay/processing", "processing", "succeeded"))
		}
		wantCharges(t, srv, 1)

		c.write(saying("/refund", "r1", "pending"), order)
		c.write(saying("/refund", "r2", "succeeded"), order)
		c.get(saying("/refund/r2", "r2", "failed"))
		c.write(saying("/refund", "r3", "succeeded"), order)
		if refunds := srv.Refunds(); len(refunds) != 1 || refunds[0].ID != "r3" || len(srv.Violations()) > 0 {
			t.Errorf("refunds = %+v, violations = %v", refunds, srv.Violations())
		}

		srv.Expect(mockserver.DoubleCharge)
		for _, id := range []string{"t1", "t2"} {
			c.write(saying("/v1/billing/key", id, "DONE"), `{"amount":5,"orderId":"toss-order"}`)
		}
	}, mockserver.Upstream(echo))

	onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		c.write(saying(intentsPath, "pi_1", "requires_payment_method"), intentForm+"&capture_method=manual")
		wantCharges(t, srv, 0)
		c.write(saying(intentsPath+"/pi_1/capture", "pi_1", "succeeded"), "")
		wantCharges(t, srv, 1)
	}, mockserver.Upstream(echo))
}
