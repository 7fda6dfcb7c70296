package paypal

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net/http"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

// site is the host of every link. It can never exist, so no test reaches anyone by following one.
const site = "https://paypal.invalid"

const (
	ordersURL         = site + "/v2/checkout/orders/"
	authorizationsURL = site + "/v2/payments/authorizations/"
	capturesURL       = site + "/v2/payments/captures/"
	refundsURL        = site + "/v2/payments/refunds/"
)

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

type tokenBody struct {
	AccessToken string `json:"access_token"`
	TokenType   string `json:"token_type"`
	ExpiresIn   int    `json:"expires_in"`
}

type oauthError struct {
	Error       string `json:"error"`
	Description string `json:"error_description"`
}

type errorBody struct {
	Name    string        `json:"name,omitempty"`
	Message string        `json:"message"`
	Details []errorDetail `json:"details,omitempty"`
	Links   []link        `json:"links,omitempty"`
}

type errorDetail struct {
	Issue       string `json:"issue"`
	Description string `json:"description"`
}

type link struct {
	Href   string `json:"href"`
	Rel    string `json:"rel"`
	Method string `json:"method"`
}

func get(rel, href string) link  { return link{href, rel, http.MethodGet} }
func post(rel, base string) link { return link{base + "/" + rel, rel, http.MethodPost} }

// labels are the shop's own names for a purchase or a payment.
type labels struct {
	InvoiceID string `json:"invoice_id,omitempty"`
	CustomID  string `json:"custom_id,omitempty"`
}

func (l labels) check() error {
	return cmp.Or(wire.Length("invoice_id", l.InvoiceID, 0, 127), wire.Length("custom_id", l.CustomID, 0, 127))
}

// unitFields are what the shop says of a purchase unit.
type unitFields struct {
	ReferenceID string `json:"reference_id"`
	Amount      money  `json:"amount"`
	Description string `json:"description,omitempty"`
	labels
}

type unitBody struct {
	unitFields
	Payee    payee `json:"payee"`
	Payments struct {
		Authorizations []resourceBody `json:"authorizations,omitempty"`
		Captures       []resourceBody `json:"captures,omitempty"`
		Refunds        []resourceBody `json:"refunds,omitempty"`
	} `json:"payments,omitzero"`
}

type payee struct {
	MerchantID string `json:"merchant_id"`
}

func payeeOf(account string) payee {
	return payee{fmt.Sprintf("MERCH%08X", crc32.ChecksumIEEE([]byte(account)))}
}

// A resourceBody has the fields of an order, an authorization, a capture and a refund.
type resourceBody struct {
	ID            string `json:"id"`
	Status        string `json:"status"`
	StatusDetails struct {
		Reason string `json:"reason"`
	} `json:"status_details,omitzero"`
	Intent string     `json:"intent,omitempty"`
	Units  []unitBody `json:"purchase_units,omitempty"`
	Amount money      `json:"amount,omitzero"`
	labels
	Final         *bool  `json:"final_capture,omitempty"`
	Note          string `json:"note_to_payer,omitempty"`
	Payee         payee  `json:"payee,omitzero"`
	Supplementary struct {
		RelatedIDs relatedIDs `json:"related_ids"`
	} `json:"supplementary_data,omitzero"`
	ExpirationTime string `json:"expiration_time,omitempty"`
	CreateTime     string `json:"create_time,omitempty"`
	UpdateTime     string `json:"update_time,omitempty"`
	Links          []link `json:"links"`
}

type relatedIDs struct {
	OrderID         string `json:"order_id"`
	AuthorizationID string `json:"authorization_id,omitempty"`
}

func (o *order) buyerLink(rel string) link { return get(rel, site+"/checkoutnow?token="+o.id) }

func (o *order) body() resourceBody {
	self := ordersURL + o.id
	body := resourceBody{ID: o.id, Status: o.status, Intent: o.intent, CreateTime: timestamp(o.created), Links: []link{get("self", self)}}
	next := post("capture", self)
	if o.intent == intentAuthorize {
		next = post("authorize", self)
	}
	switch o.status {
	case statusCreated:
		body.Links = append(body.Links, o.buyerLink("approve"), next)
	case payerActionRequired:
		body.Links = append(body.Links, o.buyerLink("payer-action"))
	case approved:
		body.Links = append(body.Links, next)
	}
	for _, u := range o.units {
		body.Units = append(body.Units, u.body())
	}
	return body
}

func (u *unit) body() unitBody {
	body := unitBody{unitFields: u.unitFields, Payee: payeeOf(u.order.owner)}
	// Inside its order, a payment does not repeat what the order says.
	add := func(list *[]resourceBody, p resourceBody) {
		p.Payee, p.Supplementary.RelatedIDs = payee{}, relatedIDs{}
		*list = append(*list, p)
	}
	if u.hold != nil {
		add(&body.Payments.Authorizations, u.hold.body())
	}
	for _, c := range u.captures {
		add(&body.Payments.Captures, c.body())
		for _, r := range c.refunds {
			add(&body.Payments.Refunds, r.body())
		}
	}
	return body
}

func (p *payment) commonBody(whyPending string, links ...link) resourceBody {
	body := resourceBody{
		ID: p.ID, Status: p.status, Amount: moneyOf(p.Movement), labels: p.labels,
		CreateTime: timestamp(p.created), UpdateTime: timestamp(p.updated), Links: links,
	}
	if p.status == pending {
		body.StatusDetails.Reason = whyPending
	}
	return body
}

func (h *authorization) body() resourceBody {
	self, orderID := authorizationsURL+h.ID, h.unit.order.id
	body := h.commonBody("PENDING_REVIEW", get("self", self), post("capture", self), post("void", self), get("up", ordersURL+orderID))
	body.ExpirationTime, body.Payee, body.Supplementary.RelatedIDs.OrderID = timestamp(h.expires()), payeeOf(h.Account), orderID
	return body
}

func (c *capture) body() resourceBody {
	self, related := capturesURL+c.ID, relatedIDs{OrderID: c.unit.order.id}
	up := ordersURL + related.OrderID
	if h := c.unit.hold; h != nil {
		related.AuthorizationID, up = h.ID, authorizationsURL+h.ID
	}
	body := c.commonBody("ECHECK", get("self", self), post("refund", self), get("up", up))
	body.Final, body.Payee, body.Supplementary.RelatedIDs = &c.final, payeeOf(c.Account), related
	switch refunded := c.refunded(); {
	case refunded == c.Amount:
		body.Status = "REFUNDED"
	case refunded > 0:
		body.Status = "PARTIALLY_REFUNDED"
	}
	return body
}

// body names the refund's capture only in a link, and its order not at all.
func (r *refund) body() resourceBody {
	body := r.commonBody("ECHECK", get("self", refundsURL+r.ID), get("up", capturesURL+r.PaymentID))
	body.Note = r.note
	return body
}
