package idempotency

import (
	"bytes"
	"encoding/json"
	"math/big"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var validKey = regexp.MustCompile(`^[!-~]{1,255}$`)

func TestParseKey(t *testing.T) {
	long := strings.Repeat("k", 255)
	for in, want := range map[string]string{
		"abc": "abc", " \tabc ": "abc", `"abc"`: "abc", `"a\"b\\"`: `a"b\`, `a"b\`: `a"b\`, long: long, `"` + long + `"`: long,
		"": "", `""`: "", `"`: "", `"abc`: "", `"a"b"`: "", `"a\nb"`: "", `"a\`: "", "a b": "", `"a b"`: "", "키": "", "a\x7f": "", long + "k": "",
	} {
		if got, err := ParseKey(in); got != want || (err == nil) != (want != "") {
			t.Errorf("ParseKey(%q) = %q, %v; want %q", in, got, err, want)
		}
	}
}

func FuzzParseKey(f *testing.F) {
	for _, seed := range []string{"abc", `"a\"b"`, `"\`, " a\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, in string) {
		key, err := ParseKey(in)
		if validKey.MatchString(in) && in[0] != '"' && key != in {
			t.Fatalf("the bare key %q gave %q, %v", in, key, err)
		}
		if err != nil {
			return
		}
		if again, err := ParseKey(strconv.Quote(key)); !validKey.MatchString(key) || again != key {
			t.Fatalf("%q gave %q, and that quoted gave %q, %v", in, key, again, err)
		}
	})
}

func fingerprintOf(contentType, query, body string) string {
	r := &http.Request{URL: &url.URL{RawQuery: query}, Header: http.Header{"Content-Type": {contentType}}}
	return digest(canonicalRequest(r, []byte(body)))
}

const form = "application/x-www-form-urlencoded"

// sameRequests holds groups of bodies. Those in a group are the same request, and no others are.
var sameRequests = [][]string{
	{`{"a":1,"b":{"x":[1,2],"y":null}}`, "\n{ \"b\" : {\"y\":null, \"x\":[1, 2]},\t\"\\u0061\":1 }\r\n"},
	{`{"a":1,"b":{"x":[2,1],"y":null}}`},
	{`50000`, `5e4`, `50000.00`, `0.5E+5`, `500000e-1`},
	{`-50000`}, {`"50000"`}, {`5000`}, {`[5,0]`}, {`[50]`},
	{`0`, `-0`, `0.0e9`},
	{`9007199254740992`}, {`9007199254740993`}, {`1e99999999999`}, {`1e99999999998`},
	{`"원/"`, `"\uc6d0\/"`},
	{`"\ud800"`}, {`"\ud801"`}, {"\"\xff\""}, {"\"\xfe\""},
	{`{"a":1,"a":2}`}, {`{"a":2,"a":1}`}, {`{"a":2}`}, {`{"A":2}`},
	{`["a","b"]`}, {`["ab"]`}, {`{"a":"b"}`}, {`[[],[]]`}, {`[[[]]]`}, {`{}`}, {`[]`}, {`null`}, {`true`}, {`false`}, {``},
	{`{"a":2} x`},
	{`a=1&b=x+y`, `b=x%20y&a=1`},
	{`a=1&a=2`}, {`a=2&a=1`}, {`a=%zz`}, {`a=%zy`},
}

func TestFingerprint(t *testing.T) {
	groups := map[string]int{}
	for i, bodies := range sameRequests {
		for _, body := range bodies {
			got := fingerprintOf(" Application/X-WWW-Form-Urlencoded ; charset=utf-8", "", body)
			if j, seen := groups[got]; seen && j != i {
				t.Errorf("%q is the same as %q", body, sameRequests[j][0])
			}
			if groups[got] = i; got != fingerprintOf(form, "", bodies[0]) {
				t.Errorf("%q differs from %q", body, bodies[0])
			}
		}
	}
	if fingerprintOf("text/plain", "", "a=1&b=2") == fingerprintOf("text/plain", "", "b=2&a=1") {
		t.Error("plain text was read as a form")
	}
	if query := fingerprintOf("", "a=1&b=2", ""); query != fingerprintOf("", "b=2&a=1", "") || query == fingerprintOf("", "a=1&b=3", "") {
		t.Error("the query is not compared by value")
	}
}

// jsonValue is an independent reading of a document, with exact numbers. It
// reports false for what the fingerprint deliberately compares as written.
func jsonValue(body string) (any, bool) {
	if !json.Valid([]byte(body)) {
		return nil, false
	}
	d := json.NewDecoder(strings.NewReader(body))
	d.UseNumber()
	ok := true
	var read func() any
	read = func() any {
		token, _ := d.Token()
		switch token := token.(type) {
		case json.Delim:
			array, object := []any{}, map[any]any{}
			for d.More() {
				if v := read(); token == '[' {
					array = append(array, v)
				} else {
					_, repeated := object[v]
					ok, object[v] = ok && !repeated, read()
				}
			}
			_, _ = d.Token()
			return [...]any{token, array, object}
		case json.Number:
			if _, exponent, _ := strings.Cut(strings.ToLower(token.String()), "e"); len(exponent) > 4 {
				ok = false
				return nil
			}
			exact, _ := new(big.Rat).SetString(token.String())
			return json.Number(exact.String())
		case string:
			ok = ok && !strings.ContainsRune(token, '\uFFFD')
		}
		return token
	}
	value := read()
	return value, ok
}

func FuzzFingerprint(f *testing.F) {
	for _, bodies := range sameRequests {
		f.Add(bodies[0], bodies[len(bodies)-1])
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		if nestedTooDeeply([]byte(a)) || nestedTooDeeply([]byte(b)) {
			return
		}
		fingerprintOf(form, a, b)
		same := fingerprintOf("", "", a) == fingerprintOf("", "", b)
		valueA, okA := jsonValue(a)
		valueB, okB := jsonValue(b)
		if okA && okB && same != reflect.DeepEqual(valueA, valueB) || !json.Valid([]byte(a)) && same != (a == b) {
			t.Fatalf("%q and %q: same = %t", a, b, same)
		}
		if okA {
			var v any
			d := json.NewDecoder(strings.NewReader(a))
			d.UseNumber()
			_ = d.Decode(&v)
			if rewritten, _ := json.MarshalIndent(v, " ", "\t"); fingerprintOf("", "", string(rewritten)) != fingerprintOf("", "", a) {
				t.Fatalf("%q differs from %q", a, rewritten)
			}
		}
	})
}

const version1Reply = "\x01\x03201\x02{}\x0cContent-Type\x10application/json"

// Ids, fingerprints and replies outlive a release, so their forms are fixed.
func TestVersion1Samples(t *testing.T) {
	want := &Reply{Status: 201, Header: http.Header{"Content-Type": {"application/json"}}, Body: []byte("{}")}
	if got, err := decodeReply([]byte(version1Reply)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := decodeReply([]byte("\x02" + version1Reply[1:])); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a later version gave %v", err)
	}
	if got := (Key{"alice", "POST", "/payments", "k1"}).ID(); got != "5fc83f1b244d40781f17f06edc1bc23f4a49583f83dfe8df2ac98ec7637340fb" {
		t.Errorf("the id is %s", got)
	}
	if got := fingerprintOf("", "x=1", `{"currency":"KRW","amount":50000}`); got != "7e87ba3f25faed47e97708af233ac258e5918e6cc54485bf61f07afaf9c36b01" {
		t.Errorf("the fingerprint is %s", got)
	}
}

func FuzzDecodeReply(f *testing.F) {
	f.Add([]byte(version1Reply))
	f.Add([]byte("\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, stored []byte) {
		reply, err := decodeReply(stored)
		if err != nil {
			return
		}
		if again, err := decodeReply(reply.encode()); err != nil || again.Status != reply.Status || !bytes.Equal(again.Body, reply.Body) {
			t.Fatalf("%+v came back as %+v, %v", reply, again, err)
		}
	})
}

func BenchmarkFingerprint(b *testing.B) {
	const size = 1 << 20
	var members strings.Builder
	for i := 0; members.Len() < size; i++ {
		members.WriteString(`"` + strconv.Itoa(i*7919%1000003) + `":1,`)
	}
	for name, body := range map[string]string{
		"payment": `{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"order-1042"}`,
		"members": `{` + members.String() + `"":0}`,
		"numbers": `[` + strings.Repeat(`1,`, size/2) + `1]`,
		"escapes": `[` + strings.Repeat(`"\n",`, size/5) + `1]`,
		"deep":    strings.Repeat(`{"a":`, maxJSONDepth) + `"` + strings.Repeat("x", size) + `"` + strings.Repeat(`}`, maxJSONDepth),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				fingerprintOf("", "", body)
			}
		})
	}
}
