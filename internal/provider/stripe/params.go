package stripe

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/payonce/payonce/internal/provider"
)

// Stripe's limits, in characters. Four of its 50 metadata keys are ours.
const (
	maxMetadataKeys, maxMetadataKey, maxMetadataValue = 46, 40, 500
	maxDescription                                    = 1000
)

var (
	// paymentFields are those that a payment's Extra must not hold.
	paymentFields = []string{"amount", "currency", "payment_method", "payment_method_data", "confirm", "confirmation_method",
		"confirmation_token", "capture_method", "customer", "description", "metadata", "off_session", "return_url"}
	// confirmOnly are the fields of Extra that Stripe takes only with the confirm.
	confirmOnly = []string{"error_on_requires_action", "mandate", "mandate_data"}
)

func (*driver) Check(r *provider.Request) (string, error) {
	var err error
	switch r.Kind {
	case provider.Pay, provider.Hold:
		_, _, err = paymentForms(r)
	case provider.Refund:
		_, err = refundForm(r, r.Amount)
	}
	return "", cmp.Or(checkID(r), err)
}

// refundForm returns the body of a refund of an amount in Stripe's units.
func refundForm(r *provider.Request, amount int64) (url.Values, error) {
	metadata := map[string]any{metaKey: r.Key}
	setIf(metadata, metaReference, r.Reference)
	fields, err := r.WithExtra(map[string]any{"payment_intent": r.PaymentID, "amount": amount, "metadata": metadata})
	if err = cmp.Or(err, checkExtra(r, "charge", "currency", "metadata")); err != nil {
		return nil, err
	}
	form := url.Values{}
	for name, value := range fields {
		if err := encode(form, name, name, value); err != nil {
			return nil, fmt.Errorf("RefundParams.%w", err)
		}
	}
	return form, nil
}

// checkExtra refuses the fields that are ours, whether or not this request sets them.
func checkExtra(r *provider.Request, ours ...string) error {
	for _, name := range ours {
		if _, set := r.Extra[name]; set {
			return fmt.Errorf("%s.Extra[%q] would override a field that payonce sets", r.Params(), name)
		}
	}
	return nil
}

// paymentForms returns the bodies of the create and the confirm. Every release
// must encode a request to the same fields, or Stripe would refuse its key.
func paymentForms(r *provider.Request) (create, confirm url.Values, err error) {
	amount, err := toStripe(r.Amount, r.Currency)
	if err == nil {
		err = checkParams(r)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("PaymentParams.%w", err)
	}
	metadata, automatic := map[string]any{metaKey: r.Key}, map[string]any{"enabled": true}
	fields := map[string]any{
		"amount": amount, "currency": strings.ToLower(r.Currency), "metadata": metadata, "automatic_payment_methods": automatic,
	}
	for name, value := range r.Metadata {
		metadata[name] = value
	}
	setIf(metadata, metaReference, r.Reference)
	setIf(fields, "customer", r.Customer)
	setIf(fields, "description", r.Description)
	if r.PaymentMethod == provider.AskBuyer {
		metadata[metaRole] = roleAskBuyer
	} else {
		fields["payment_method"] = r.PaymentMethod
	}
	if r.Kind == provider.Hold {
		fields["capture_method"] = "manual"
	}
	if r.ReturnURL == "" {
		automatic["allow_redirects"] = "never"
	}
	fields, err = r.WithExtra(fields)
	if err = cmp.Or(checkExtra(r, paymentFields...), err); err != nil {
		return nil, nil, err
	}

	create, confirm = url.Values{}, url.Values{}
	for name, value := range fields {
		form := create
		if slices.Contains(confirmOnly, name) {
			form = confirm
		}
		if err := encode(form, name, name, value); err != nil {
			return nil, nil, fmt.Errorf("PaymentParams.%w", err)
		}
	}
	if r.OffSession {
		confirm.Set("off_session", "true")
	}
	if r.PaymentMethod == provider.AskBuyer && len(confirm) > 0 {
		return nil, nil, errors.New("PaymentParams.PaymentMethod is AskBuyer, so the browser confirms: OffSession and mandates cannot be sent")
	}
	if r.ReturnURL != "" {
		confirm.Set("return_url", r.ReturnURL)
	}
	return create, confirm, nil
}

func checkParams(r *provider.Request) error {
	if utf8.RuneCountInString(r.Description) > maxDescription {
		return fmt.Errorf("Description must have at most %d characters at Stripe", maxDescription)
	}
	if len(r.Metadata) > maxMetadataKeys {
		return fmt.Errorf("Metadata must have at most %d keys at Stripe, not %d", maxMetadataKeys, len(r.Metadata))
	}
	for name, value := range r.Metadata {
		switch {
		case reserved(name):
			return fmt.Errorf("Metadata[%.40q] is a key that payonce sets", name)
		case name == "" || utf8.RuneCountInString(name) > maxMetadataKey || strings.ContainsAny(name, "[]"):
			return fmt.Errorf("Metadata[%.50q]: a key at Stripe has 1 to %d characters, and no square brackets", name, maxMetadataKey)
		case utf8.RuneCountInString(value) > maxMetadataValue:
			return fmt.Errorf("Metadata[%q] must have at most %d characters at Stripe", name, maxMetadataValue)
		}
	}
	return nil
}

func setIf(fields map[string]any, name, value string) {
	if value != "" {
		fields[name] = value
	}
}

// encode adds a value to form in Stripe's notation, a[b][0]. path ends with name.
func encode(form url.Values, path, name string, value any) error {
	if name == "" || strings.ContainsAny(name, "[]") {
		return fmt.Errorf("Extra has the key %.40q: nest maps instead of writing brackets", name)
	}
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			if err := encode(form, path+"["+name+"]", name, child); err != nil {
				return err
			}
		}
	case []any:
		for i, child := range value {
			if err := encode(form, path+"["+strconv.Itoa(i)+"]", name, child); err != nil {
				return err
			}
		}
	case nil:
		form.Set(path, "")
	default:
		form.Set(path, fmt.Sprint(value))
	}
	return nil
}
