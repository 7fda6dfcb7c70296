package main

import (
	"encoding/json"
	"log/slog"
	"net/http"
)

type problem struct {
	Error          string `json:"error"`
	Code           status `json:"code"`
	PaymentID      string `json:"paymentId,omitempty"`
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
}

// writeEntry answers with what became of a key.
func writeEntry(w http.ResponseWriter, e *entry) {
	p := problem{Code: e.status, Error: e.document.Refusal, IdempotencyKey: e.document.IdempotencyKey}
	switch e.status {
	case succeeded:
		writeDocument(w, e)
	case cardDeclined, insufficientFunds:
		p.Error, p.PaymentID = "the card was declined", e.document.PaymentID
		writeJSON(w, http.StatusPaymentRequired, p)
	case abandoned:
		p.Error = "this key was abandoned, and no money will move under it"
		writeJSON(w, http.StatusGone, p)
	case invalidRequest:
		writeJSON(w, http.StatusBadRequest, p)
	case notFound:
		writeJSON(w, http.StatusNotFound, p)
	default:
		p.Code, p.Error = "processing", "the first request with this key is still running"
		writeJSON(w, http.StatusConflict, p)
	}
}

func writeDocument(w http.ResponseWriter, e *entry) {
	d := e.document
	switch e.status {
	case cardDeclined, insufficientFunds, abandoned:
		d.Status = "failed"
	default:
		d.Status = string(e.status)
	}
	writeJSON(w, http.StatusOK, d)
}

func writeUnavailable(w http.ResponseWriter, cause error, key string) {
	slog.Error("the database failed", "error", cause)
	writeJSON(w, http.StatusServiceUnavailable, problem{Code: "not_executed", Error: "the database is unavailable, so this request was not run", IdempotencyKey: key})
}

func writeJSON[T problem | document](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // a client that has left can ask again
}
