package idempotency

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
)

const replayedHeader = "Idempotent-Replayed"

// A Reply is an HTTP response as it is stored and replayed.
type Reply struct {
	Status int
	Header http.Header // a name with no values removes what outer middleware set
	Body   []byte
}

// problem returns one of the middleware's own replies.
func problem(status int, code, message string) *Reply {
	body, _ := json.Marshal(map[string]string{"error": message, "code": code}) // strings always marshal
	return &Reply{Status: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: append(body, '\n')}
}

func outcomeUnknown(message string) *Reply {
	return problem(http.StatusInternalServerError, "outcome_unknown", message)
}

// send writes the reply. replayed is "false" or "true" for a stored reply, and
// empty for any other.
func (r *Reply) send(w http.ResponseWriter, replayed string) {
	h := w.Header()
	for name, values := range r.Header {
		if h[name] = slices.Clone(values); len(values) == 0 {
			delete(h, name)
		}
	}
	delete(h, replayedHeader)
	if replayed != "" {
		h[replayedHeader] = []string{replayed}
	}
	w.WriteHeader(r.Status)
	_, _ = w.Write(r.Body) // a client that has left can ask again
}

const replyVersion = 1

// unstoredHeaders belong to one exchange or, like a cookie, to one credential.
var unstoredHeaders = []string{"Connection", "Content-Length", "Date", "Keep-Alive", "Set-Cookie", "Trailer", "Transfer-Encoding"}

// encode returns a version byte and then length-prefixed fields: the status,
// the body, and a name and a value for each header line. A removed header is
// the value of an empty name.
func (r *Reply) encode() []byte {
	b := append(make([]byte, 0, len(r.Body)+128), replyVersion)
	b = appendField(appendField(b, strconv.Itoa(r.Status)), r.Body)
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		if name == "" || slices.Contains(unstoredHeaders, http.CanonicalHeaderKey(name)) {
			continue
		}
		if len(r.Header[name]) == 0 {
			b = appendField(appendField(b, ""), name)
		}
		for _, value := range r.Header[name] {
			b = appendField(appendField(b, name), value)
		}
	}
	return b
}

var errDamagedReply = errors.New("the stored reply is damaged")

// decodeReply returns a reply whose body shares memory with b.
func decodeReply(b []byte) (*Reply, error) {
	if len(b) == 0 {
		return nil, errDamagedReply
	}
	if b[0] != replyVersion {
		return nil, fmt.Errorf("the stored reply has format version %d; this release reads version %d", b[0], replyVersion)
	}
	fields := make([][]byte, 0, 8)
	for b = b[1:]; len(b) > 0; {
		size, n := binary.Uvarint(b)
		if n <= 0 || size > uint64(len(b)-n) {
			return nil, errDamagedReply
		}
		fields, b = append(fields, b[n:n+int(size)]), b[n+int(size):]
	}
	if len(fields) == 0 || len(fields)%2 != 0 {
		return nil, errDamagedReply
	}
	status, err := strconv.Atoi(string(fields[0]))
	if err != nil || !isFinalStatus(status) {
		return nil, errDamagedReply
	}
	r := &Reply{Status: status, Header: http.Header{}, Body: fields[1]}
	for line := range slices.Chunk(fields[2:], 2) {
		if name, value := string(line[0]), string(line[1]); name == "" {
			r.Header[value] = nil
		} else {
			r.Header[name] = append(r.Header[name], value)
		}
	}
	return r, nil
}

func isFinalStatus(status int) bool { return status >= 200 && status <= 999 }

// recorder holds a handler's reply back until it is stored. A reply that
// outgrows the limit is passed straight to the client instead.
type recorder struct {
	client     http.ResponseWriter
	header     http.Header // the handler's copy of the client's
	reply      Reply
	room       int // bytes left under the limit
	overflowed bool
}

func (r *recorder) Header() http.Header { return r.header }

// Flush does nothing, since no byte may leave before the reply is stored.
func (r *recorder) Flush() {}

func (r *recorder) WriteHeader(status int) {
	if r.reply.Status != 0 || status/100 == 1 {
		return
	}
	if !isFinalStatus(status) {
		panic(fmt.Sprintf("invalid WriteHeader code %d", status)) // as net/http does
	}
	r.reply = Reply{Status: status, Header: http.Header{}}
	// What outer middleware set, such as a request id, is not the handler's reply.
	outer := r.client.Header()
	for name := range outer {
		if _, kept := r.header[name]; !kept {
			r.reply.Header[name] = nil
		}
	}
	for name, values := range r.header {
		if !slices.Equal(values, outer[name]) {
			r.reply.Header[name] = slices.Clone(values)
			for _, value := range values {
				r.room -= len(name) + len(value)
			}
		}
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if !r.overflowed && len(p) > r.room {
		r.overflowed = true
		r.reply.send(r.client, "")
	}
	if r.overflowed {
		return r.client.Write(p)
	}
	r.room -= len(p)
	r.reply.Body = append(r.reply.Body, p...)
	return len(p), nil
}
